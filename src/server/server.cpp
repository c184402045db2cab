#include "server/server.h"

#include <algorithm>

#include "base/embedded_file.h"
#include "base/error.h"

namespace ingot {
std::span<const EmbeddedFile> page_files();
}

namespace ingot::server {
namespace {

constexpr int kMaxQueue = 4096;
constexpr int kSpareConnections = 512;  // that are idle, or ask for what needs no place in the queue
constexpr std::string_view kDraining = "the server is shutting down";

HttpResponse health(const Exchange& /*exchange*/) { return json_response({{"status", "ok"}}); }

HttpResponse metrics(const Exchange& exchange) {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = exchange.models.metrics()};
}

const EmbeddedFile* find_page_file(std::string_view path) {
  if (!path.starts_with('/')) return nullptr;
  const auto found = std::ranges::find(page_files(), path == "/" ? "index.html" : path.substr(1), &EmbeddedFile::name);
  return found == page_files().end() ? nullptr : &*found;
}

HttpResponse page(const Exchange& exchange) {
  const EmbeddedFile& file = *find_page_file(exchange.http.path);
  const std::string_view type = file.name.ends_with(".js") ? "javascript" : file.name.substr(file.name.rfind('.') + 1);
  return {.content_type = formatted("text/{}; charset=utf-8", type),
          .body = std::string(file.text),
          .headers = {{"Content-Security-Policy",
                       "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"}}};
}

struct Route {
  std::string_view method;
  std::string_view path;  // one that ends in a slash is a prefix
  HttpResponse (*endpoint)(const Exchange&);
  bool needs_key = true;
};

constexpr Route kPage = {"GET", "/", page, false};
constexpr Route kRoutes[] = {
    {"GET", "/health", health, false},
    {"GET", "/metrics", metrics},
    {"GET", "/v1/models", list_models},
    {"GET", "/v1/models/", describe_model},
    {"GET", "/lora-adapters", list_adapters},
    {"POST", "/v1/chat/completions", openai_chat},
    {"POST", "/v1/completions", openai_completions},
    {"POST", "/v1/responses", openai_responses},
    {"POST", "/v1/embeddings", openai_embeddings},
    {"POST", "/v1/rerank", rerank_documents},
    {"POST", "/v2/rerank", rerank_documents},
    {"POST", "/rerank", rerank_documents},
    {"POST", "/v1/messages", anthropic_messages},
    {"POST", "/v1/messages/count_tokens", anthropic_count_tokens},
    {"POST", "/api/chat", ollama_chat},
    {"POST", "/api/generate", ollama_generate},
    {"POST", "/api/embed", ollama_embed},
    {"POST", "/api/show", ollama_show},
    {"GET", "/api/tags", ollama_tags},
    {"GET", "/api/ps", ollama_loaded},
    {"GET", "/api/version", ollama_version},
    {"POST", "/tokenize", tokenize},
    {"POST", "/detokenize", detokenize},
    {"GET", "/tokenizer_info", tokenizer_info},
    // llama.cpp's server takes a base URL without /v1 too.
    {"GET", "/models", list_models},
    {"POST", "/chat/completions", openai_chat},
    {"POST", "/responses", openai_responses},
};

const Route* find_route(std::string_view path) {
  for (const Route& route : kRoutes) {
    if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path) return &route;
  }
  return find_page_file(path) != nullptr ? &kPage : nullptr;
}

HttpResponse refusal(const HttpRequest& request, const Failure& failure) {
  const auto word = request.path.starts_with("/v1/messages") ? anthropic_error
                    : request.path.starts_with("/api/")      ? ollama_error
                                                             : openai_error;
  HttpResponse response = json_response(word(failure), failure.status);
  if (failure.status == 429 || failure.status == 503) response.headers.emplace_back("Retry-After", "1");
  if (failure.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

Failure unreadable(int status) {
  if (status == 413) return {status, formatted("the body is larger than {} bytes", kMaxBodyBytes)};
  return {status, "the request could not be read"};
}

int places_for(const ServerOptions& options) {
  require_between("port", options.port, 0, 65535);
  require_between("queue", options.queue, 0, kMaxQueue);
  require_between("parallel", options.pool.model.engine.sequences, 1, kMaxSequences);
  return options.pool.model.engine.sequences + options.queue;
}

}  // namespace

Failure failure_of(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {503, "the server is out of memory"};
  const auto* ours = dynamic_cast<const Error*>(&error);
  switch (ours != nullptr ? ours->kind() : Error::Kind::kSystem) {
    case Error::Kind::kBadInput: return {400, error.what()};
    case Error::Kind::kContextFull: return {400, error.what(), true};
    case Error::Kind::kNotFound: return {404, error.what()};
    case Error::Kind::kInterrupted: return {499, error.what()};
    case Error::Kind::kOutOfMemory: return {503, error.what()};
    default: return {500, error.what()};
  }
}

HttpResponse json_response(const Json& body, int status) { return {status, "application/json", json_text(body)}; }

Server::Server(const ServerOptions& options)
    : gate_(options.access),
      log_(options.pool.log),
      places_(places_for(options)),
      http_(options.access.host, options.port, places_ + kSpareConnections,
            {.screen = [this](const HttpRequest& request) -> std::optional<HttpResponse> {
               std::optional<HttpResponse> response = screen(request);
               return response ? finished(request, std::move(*response)) : response;
             },
             .handle = [this](const HttpRequest& request) { return finished(request, handle(request)); },
             .refuse = [this](const HttpRequest& request,
                              int status) { return finished(request, refusal(request, unreadable(status))); }}),
      models_(options.pool) {}

std::optional<HttpResponse> Server::screen(const HttpRequest& request) const {
  if (const std::optional<Failure> failure = gate_.check_site(request)) return refusal(request, *failure);
  if (request.method == "OPTIONS") return HttpResponse{.status = 204};
  const Route* route = find_route(request.path);
  if ((route == nullptr || route->needs_key) && !gate_.key_digest(request)) {
    return refusal(request, {401, "the API key is missing or wrong"});
  }
  if (route == nullptr) return refusal(request, {404, formatted("there is no route {}", request.path.substr(0, 100))});
  if (route->method != request.method)
    return refusal(request, {405, formatted("{} takes {}", route->path, route->method)});
  // A web page can send any other type without asking first.
  if (request.method == "POST" && !request.header("Content-Type").starts_with("application/json")) {
    return refusal(request, {415, "Content-Type must be application/json"});
  }
  if (draining_) return refusal(request, {503, std::string(kDraining)});
  return std::nullopt;
}

// Null if there is none. The place is given back when the last copy goes.
std::shared_ptr<void> Server::take_place() {
  const bool is_free = accepted_++ < places_;
  const std::shared_ptr<void> place(this, [this](void* /*server*/) {
    --accepted_;
    accepted_.notify_all();
  });
  return is_free ? place : nullptr;
}

HttpResponse Server::handle(const HttpRequest& request) {
  try {
    const bool posts = request.method == "POST";
    const std::shared_ptr<void> place = posts ? take_place() : nullptr;
    if (posts && !place) return refusal(request, {429, formatted("the server already holds {} requests", places_)});
    if (draining_) return refusal(request, {503, std::string(kDraining)});
    const Json body = posts ? parse_json(request.body, "the body") : Json::object();
    const Exchange exchange{request, Fields(body), models_, gate_.key_digest(request).value_or("")};
    HttpResponse response = find_route(request.path)->endpoint(exchange);
    if (response.stream) {
      response.stream = [place, stream = std::move(response.stream)](const auto& write, const auto& gone) {
        stream(write, gone);
      };
      response.headers.emplace_back("X-Accel-Buffering", "no");
    }
    return response;
  } catch (const std::exception& error) {
    const Failure failure = failure_of(error);
    if (failure.status == 500) log_(failure.message.substr(0, failure.message.find('\n')));
    return refusal(request, failure);
  }
}

// The log names the route, and nothing that the client wrote.
HttpResponse Server::finished(const HttpRequest& request, HttpResponse response) const {
  std::ranges::copy(gate_.sharing_headers(request), std::back_inserter(response.headers));
  response.headers.emplace_back("Cache-Control", "no-store");
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  const Route* route = find_route(request.path);
  if (request.method == "POST" || response.status >= 400) {
    log_(formatted("{} {}", response.status, route != nullptr ? route->path : "(no route)"));
  }
  return response;
}

void Server::drain() {
  draining_ = true;
  for (int accepted = accepted_; accepted > 0; accepted = accepted_) accepted_.wait(accepted);
  http_.stop();
}

}  // namespace ingot::server
