#include "server/generation.h"

#include <ctime>

#include "api/work.h"
#include "base/error.h"
#include "base/stopwatch.h"

namespace ingot::server {
namespace {

constexpr double kKeepAliveSeconds = 5;

// Tasks run only inside Work::wait, so they may point at this.
struct Running {
  Running(std::shared_ptr<ServedModel> model, std::shared_ptr<Responder> words)
      : work(std::move(model)), responder(std::move(words)) {}

  Work work;
  std::shared_ptr<Responder> responder;
  std::vector<Completion> choices;

  void start(Generation generation);
  void stream(const HttpResponse::Write& write, const std::function<bool()>& gone);
};

void Running::start(Generation generation) {
  choices.resize(generation.prompts.size() * generation.choices);
  std::vector<Request> requests;
  for (int choice = 0; choice < choices.size(); ++choice) {
    const Prompt& prompt = generation.prompts[choice / generation.choices];
    CompletionOptions options = generation.options;
    options.max_tokens = generation.model->room_after(prompt.tokens.size(), options.max_tokens, generation.window);
    options.sampling.draw.seed += choice % generation.choices;
    if (generation.stream) {
      options.on_piece = [this, choice, post = work.poster()](Reply piece, std::vector<TokenScore> scores) {
        post([this, choice, piece = std::move(piece), scores = std::move(scores)] {
          responder->add(choice, piece, scores);
        });
      };
    }
    const auto on_end = [this, choice, post = work.poster()](Completion completion) {
      post([this, choice, completion = std::move(completion)]() mutable {
        if (completion.outcome.error) std::rethrow_exception(completion.outcome.error);
        choices[choice] = std::move(completion);
      });
    };
    requests.push_back(completion_request(generation.model->tokenizer(), prompt, options, on_end));
  }
  work.start(std::move(requests));
}

void Running::stream(const HttpResponse::Write& write, const std::function<bool()>& gone) {
  Stopwatch silence;
  const auto flush = [&] {
    if (silence.seconds() > kKeepAliveSeconds && responder->output.empty()) responder->keep_alive();
    if (responder->output.empty()) return;
    write(std::exchange(responder->output, ""));
    silence = {};
  };
  try {
    responder->begin();
    flush();
    work.wait(gone, flush);
    responder->end(choices);
  } catch (const std::exception& error) {
    responder->abort(failure_of(error));
  }
  flush();
}

}  // namespace

void Responder::send_data(const Json& data) { output += "data: " + json_text(data) + "\n\n"; }

void Responder::send_event(std::string_view type, const Json& members) {
  Json data = {{"type", type}};
  data.update(members);
  output += formatted("event: {}\n", type);
  send_data(data);
}

HttpResponse respond(const Exchange& exchange, Generation generation, const std::shared_ptr<Responder>& responder) {
  generation.model->require(Purpose::Task::kGenerate);
  require_between("the count of prompts times n", generation.prompts.size() * generation.choices, 1, kMaxBatch);
  generation.options.cache_scope = exchange.cache_scope();
  generation.options.adapters = exchange.adapters();
  generation.options.guidance.tokens = std::bind_front(&ServedModel::token_trie, generation.model.get());
  const bool streams = generation.stream;
  const auto running = std::make_shared<Running>(generation.model, responder);
  running->start(std::move(generation));
  if (streams) return {.content_type = responder->content_type(), .stream = std::bind_front(&Running::stream, running)};
  running->work.wait(exchange.http.gone);
  return json_response(responder->whole(running->choices));
}

int64_t unix_time() { return std::time(nullptr); }

std::string iso_time(int64_t unix_time) {
  const std::time_t time = unix_time;
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&time, &parts))};
}

}  // namespace ingot::server
