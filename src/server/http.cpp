#include "server/http.h"

#include <cstring>

#include <split_httplib.h>

#include "base/error.h"

namespace ingot::server {
namespace {

constexpr int kStallSeconds = 30;  // of a client that neither sends nor takes a byte

// The library's pool can leave a connection waiting behind another's long answer.
class ThreadForEach final : public httplib::TaskQueue {
 public:
  explicit ThreadForEach(int most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    const std::scoped_lock lock(mutex_);
    if (running_ == most_) return false;
    try {
      std::thread([this, serve = std::move(serve)] {
        try {
          serve();
        } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): this client is lost, and no other
        }
        const std::scoped_lock ending(mutex_);
        --running_;
        ended_.notify_all();
      }).detach();
    } catch (const std::exception&) {
      return false;
    }
    ++running_;
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return running_ == 0; });
  }

 private:
  const int most_;
  int running_ = 0;
  std::mutex mutex_;
  std::condition_variable ended_;
};

HttpRequest view_of(const httplib::Request& request) {
  return {.method = request.method == "HEAD" ? std::string_view("GET") : std::string_view(request.method),
          .path = request.path,
          .body = request.body,
          .header = [&request](const std::string& name) { return request.get_header_value(name); },
          .gone = request.is_connection_closed};
}

void send(HttpResponse answer, const httplib::Request& request, httplib::Response& response) {
  response.status = answer.status;
  for (const auto& [name, value] : answer.headers) response.set_header(name, value);
  if (!answer.stream) {
    if (!answer.body.empty()) response.set_content(std::move(answer.body), answer.content_type);
    return;
  }
  const auto provide = [stream = std::move(answer.stream), closed = request.is_connection_closed](
                           size_t /*offset*/, httplib::DataSink& sink) {
    bool broken = false;
    // An empty chunk would end the response.
    const auto write = [&](std::string_view chunk) {
      broken |= !chunk.empty() && !sink.write(chunk.data(), chunk.size());
    };
    stream(write, [&] { return broken || closed(); });
    sink.done();
    return !broken;
  };
  response.set_chunked_content_provider(answer.content_type, provide);
}

}  // namespace

HttpServer::HttpServer(const std::string& host, int port, int max_connections, const HttpHandlers& handlers)
    : server_(std::make_unique<httplib::Server>()) {
  using Handled = httplib::Server::HandlerResponse;
  server_->new_task_queue = [max_connections] { return new ThreadForEach(max_connections); };
  server_->set_tcp_nodelay(true);
  server_->set_payload_max_length(kMaxBodyBytes);
  server_->set_read_timeout(kStallSeconds);
  server_->set_write_timeout(kStallSeconds);
  // The default, SO_REUSEPORT, would let a second server take half of the first one's clients.
  server_->set_socket_options([](int socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });

  server_->set_pre_routing_handler([screen = handlers.screen](const auto& request, auto& response) {
    std::optional<HttpResponse> answer = screen(view_of(request));
    if (answer) send(std::move(*answer), request, response);
    return answer ? Handled::Handled : Handled::Unhandled;
  });
  const httplib::Server::Handler handle = [handle = handlers.handle](const auto& request, auto& response) {
    send(handle(view_of(request)), request, response);
  };
  server_->Get(".*", handle).Post(".*", handle);
  server_->set_error_handler([refuse = handlers.refuse](const httplib::Request& request, httplib::Response& response) {
    if (response.body.empty()) send(refuse(view_of(request), response.status), request, response);
    return Handled::Handled;
  });

  errno = 0;
  port_ = port == 0 ? server_->bind_to_any_port(host) : server_->bind_to_port(host, port) ? port : -1;
  if (port_ < 0) {
    fail(Error::Kind::kSystem, "cannot listen on {} port {}: {}", host, port,
         errno == 0 ? "no such address" : std::strerror(errno));
  }
}

HttpServer::~HttpServer() = default;

void HttpServer::run() {
  if (!server_->listen_after_bind()) fail(Error::Kind::kSystem, "cannot accept connections: {}", std::strerror(errno));
}

void HttpServer::stop() {
  server_->wait_until_ready();
  server_->stop();
}

}  // namespace ingot::server
