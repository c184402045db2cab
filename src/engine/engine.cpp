// A request's life: being added, receiving results, and ending. engine/scheduler.cpp decides what runs.
#include "engine/engine.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/error.h"
#include "graph/ops.h"

namespace ingot {
namespace {

[[noreturn]] void fail_on_nan(int position) {
  fail(Error::Kind::kSystem,
       "the model's logits at position {} are NaN or infinite: its weights are corrupt, or its keys overflow 16 bits "
       "(--kv f32 rules that out)",
       position);
}

bool all_finite(std::span<const float> values) {
  int broken = 0;  // counted without a branch, so that the loop vectorises
  for (const float value : values) broken += std::fabs(value) <= std::numeric_limits<float>::max() ? 0 : 1;
  return broken == 0;
}

// Equal choices are spelt alike, so that they share cached tokens.
std::vector<AdapterChoice> adapters_of(const Request& request, const Engine::Limits& limits) {
  std::map<int, float> scales;
  for (const auto [adapter, scale] : request.adapters.value_or(limits.default_adapters)) {
    if (adapter < 0 || adapter >= limits.adapters) fail("this model has no adapter {}", adapter);
    require_between("an adapter's scale", scale, -1000, 1000);
    scales[adapter] += scale;
  }
  std::vector<AdapterChoice> choices;
  for (const auto [adapter, scale] : scales) {
    if (scale != 0) choices.push_back({adapter, scale});
  }
  if (choices.size() > kMaxStackedAdapters)
    fail("at most {} adapters can be stacked, not {}", kMaxStackedAdapters, choices.size());
  return choices;
}

}  // namespace

bool Engine::Job::draws_on_device() const {
  return request.max_tokens > 0 && !request.on_output && !request.constrain && !request.sampling.adjusts_logits();
}

Engine::Engine(std::unique_ptr<Backend> backend, Histories histories, Speculation speculation, Limits limits)
    : backend_(std::move(backend)),
      histories_(std::move(histories)),
      speculation_(std::move(speculation)),
      limits_(std::move(limits)) {}

void Engine::check(const Request& request) const {
  const int64_t length = request.prompt.size();
  if (length == 0) fail("the prompt has no tokens");
  if (length + (request.max_tokens > 0 ? 1 : 0) > limits_.context) {
    fail(Error::Kind::kContextFull, "the prompt has {} tokens, {} the context of {}", length,
         length > limits_.context ? "more than" : "which leaves no room for an answer in", limits_.context);
  }
  auto image = request.images.begin();
  for (int at = 0; at < length; ++at) {
    if (image != request.images.end() && at == image->start) {
      at = (image++)->end() - 1;
    } else if (const Token token = request.prompt[at]; token < 0 || token >= limits_.vocabulary) {
      fail("token {} is outside the vocabulary of {}", token, limits_.vocabulary);
    }
  }
  if (request.max_tokens < 0) fail("max_tokens must be 0 or more, not {}", request.max_tokens);
  if (request.max_tokens > 0) Purpose{limits_.task}.require(Purpose::Task::kGenerate);
  if (const int first = request.first_output.value_or(0); first < 0 || first >= length) {
    fail("position {} is outside the prompt", first);
  }
  if (!request.positions.empty() && request.positions.size() != length) {
    fail("the prompt has {} tokens, but {} positions", length, request.positions.size());
  }
  validate(request.sampling, limits_.output_width);
  adapters_of(request, limits_);
}

Engine::RequestId Engine::add(Request request) {
  check(request);
  request.adapters = adapters_of(request, limits_);
  const int last = request.prompt.size() - 1;
  if (limits_.bidirectional && request.positions.empty()) {  // a second position is then a token's type
    for (int32_t index = 0; index <= last; ++index) request.positions.push_back({index});
  }
  const int first_output = request.on_output ? request.first_output.value_or(last) : last;
  const auto job =
      std::make_shared<Job>(Job{.id = ++last_id_, .request = std::move(request), .next_output = first_output});
  job->place_images();
  jobs_.push_back(job);
  return last_id_;
}

void Engine::cancel(RequestId id) {
  const auto found = std::ranges::find(jobs_, id, &Job::id);
  if (found != jobs_.end()) end(*std::shared_ptr(*found), Outcome::Reason::kCancelled);
}

int Engine::running() const {
  return std::ranges::count_if(jobs_, [](const std::shared_ptr<Job>& job) { return job->history != nullptr; });
}

void Engine::step() {
  submit();
  collect();
}

void Engine::submit() {
  try {
    while (in_flight_.size() < backend_->traits().steps_in_flight && !awaits_tokens()) {
      Batch batch = schedule();
      for (const std::shared_ptr<Job>& job : std::deque(jobs_)) {
        if (job->image_error) end(*job, Outcome::Reason::kFailed, job->image_error);
      }
      if (batch.receipts.empty()) break;
      backend_->submit(batch.step);
      for (const Receipt& run : batch.receipts) histories_.note_submitted(*run.job->history);
      in_flight_.push_back(std::move(batch.receipts));
    }
  } catch (...) {
    fail_running(std::current_exception());
  }
}

void Engine::collect() {
  try {
    if (in_flight_.empty()) {
      preempt_youngest();
    } else {
      const std::vector<Receipt> receipts = std::move(in_flight_.front());
      in_flight_.pop_front();
      deliver(receipts, backend_->collect());
    }
    histories_.tidy();
  } catch (...) {
    fail_running(std::current_exception());
  }
}

// This allocates nothing. If no job is running, the oldest could not begin, and would otherwise be tried for ever.
void Engine::fail_running(const std::exception_ptr& error) {
  const RequestId oldest = running() == 0 && !jobs_.empty() ? jobs_.front()->id : 0;
  for (size_t index = jobs_.size(); index-- > 0;) {
    const std::shared_ptr<Job> job = jobs_[index];
    if (job->history != nullptr || job->id == oldest) end(*job, Outcome::Reason::kFailed, error);
  }
  histories_.forget_idle();
}

void Engine::deliver(const std::vector<Receipt>& receipts, StepResult result) {
  int rows = 0;
  for (const Receipt& run : receipts) rows += run.end - run.start;
  speculation_.note_step(receipts.back().kind == Run::Kind::kGenerated ? rows : 0, receipts.size());
  std::span<float> values = result.values;
  std::span<const Token> tokens = result.tokens;
  std::span<const float> hidden = result.hidden;
  for (const Receipt& run : receipts) {
    const size_t hidden_size = result.hidden.size() / rows * (run.end - run.start);
    try {
      deliver_run(run, tokens, values, hidden.first(hidden_size));
    } catch (...) {
      if (!run.job->ended) end(*run.job, Outcome::Reason::kFailed, std::current_exception());
    }
    tokens = tokens.subspan(run.drawn ? run.outputs : 0);
    values = values.subspan(run.drawn ? 0 : int64_t{run.outputs} * limits_.output_width);
    hidden = hidden.subspan(hidden_size);
  }
}

void Engine::deliver_run(const Receipt& run, std::span<const Token> tokens, std::span<float> values,
                         std::span<const float> hidden) {
  Job& job = *run.job;
  const int64_t width = limits_.output_width;
  job.drafted += run.drafts.size();
  int row = 0;
  for (; row < run.outputs && !job.ended; ++row) {
    if (row > 0 && !run.drafts.empty() && !keep_draft(job, run.drafts[row - 1])) break;
    if (run.drawn) {
      take_token(job, tokens[row]);
    } else {
      take_output(job, run.end - run.outputs + row, values.subspan(row * width, width));
    }
  }
  if (job.history == nullptr) return;
  if (!run.drafts.empty()) histories_.settle(*job.history);
  if (hidden.empty()) return;
  const int rows = run.end - run.start, kept = rows - (run.outputs - row);
  for (const std::unique_ptr<Drafter>& drafter : job.drafters)
    drafter->observe(job.history->tokens, run.start, hidden.first(hidden.size() / rows * kept));
}

// A draft's row counts only if the draft is the token that was just drawn.
bool Engine::keep_draft(Job& job, Token draft) {
  if (job.history == nullptr || job.output.back() != draft) return false;
  ++job.history->fed;
  ++job.next_output;
  ++job.accepted;
  return true;
}

void Engine::take_output(Job& job, int position, std::span<float> output) {
  const Request& request = job.request;
  if (!all_finite(output)) fail_on_nan(position);
  if (request.on_output) request.on_output(position, output);
  if (position < job.known() - 1) return;
  if (request.max_tokens == 0) return end(job, Outcome::Reason::kMaxTokens);
  adjust_logits(request.sampling, request.prompt, job.output, output);
  if (request.constrain) request.constrain(output);
  const Token token = draw_token(output, request.sampling.draw, position);
  if (token == kNoToken) fail("every token is forbidden at position {}", position + 1);
  take_token(job, token);
}

void Engine::take_token(Job& job, Token token) {
  if (token == kNoToken) fail_on_nan(job.known() - 1);
  job.decoding = true;
  job.output.push_back(token);
  job.history->tokens.push_back(token);
  if (job.request.on_token && !job.request.on_token(token)) return end(job, Outcome::Reason::kStopped);
  if (const std::optional<Outcome::Reason> reason = limit_reached(job, 0)) return end(job, *reason);
  // Stretched rotations change every key, so the job waits again, and starts over.
  if (job.known() - 1 == limits_.stretch_after) histories_.retire(*std::exchange(job.history, nullptr));
}

std::optional<Outcome::Reason> Engine::limit_reached(const Job& job, int more_tokens) const {
  if (job.output.size() + more_tokens >= job.request.max_tokens) return Outcome::Reason::kMaxTokens;
  if (job.known() + more_tokens >= limits_.context) return Outcome::Reason::kContextFull;
  return std::nullopt;
}

void Engine::end(Job& job, Outcome::Reason reason, const std::exception_ptr& error) {
  History* history = std::exchange(job.history, nullptr);
  if (history != nullptr && reason == Outcome::Reason::kFailed) {
    histories_.forget(*history);
  } else if (history != nullptr) {
    histories_.retire(*history);
  }
  job.ended = true;
  job.drafters.clear();
  jobs_.erase(std::ranges::find(jobs_, job.id, &Job::id));
  if (job.request.on_end) job.request.on_end({reason, error, job.cached_tokens.value_or(0), job.drafted, job.accepted});
}

}  // namespace ingot
