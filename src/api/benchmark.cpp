#include "api/benchmark.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"

namespace ingot {
namespace {

// What most chat models ask for.
constexpr Draw kTypicalDraw = {.temperature = 0.7F, .top_k = 40, .top_p = 0.95F};

// `depth` tokens that every run of this sequence shares, so that they stay cached, and then fresh ones.
Request make_request(Engine& engine, int sequence, int depth, int fresh, int max_tokens) {
  static uint64_t runs = 0;
  const uint64_t shared_seed = mix_bits(sequence + 1), fresh_seed = mix_bits(~++runs);
  Request request{.max_tokens = max_tokens, .sampling = {kTypicalDraw}};
  for (int i = 0; i < depth + fresh; ++i) {
    request.prompt.push_back(mix_bits((i < depth ? shared_seed : fresh_seed) + i) % engine.limits().vocabulary);
  }
  return request;
}

double median(std::vector<double> rates) {
  std::ranges::sort(rates);
  return (rates[rates.size() / 2] + rates[(rates.size() - 1) / 2]) / 2;
}

// Runs `measure`, which returns tokens a second, and calls what it is given as its clock starts.
Timing repeat(Engine& engine, const Workload& workload,
              const std::function<double(const std::function<void()>&)>& measure) {
  std::vector<double> rates(workload.repeats);
  for (double& rate : rates) rate = measure([] {});
  Timing timing{.tokens_per_second = median(rates)};
  if (workload.profile) {
    measure([&] { engine.backend().start_profile(); });
    timing.profile = engine.backend().take_profile();
  }
  return timing;
}

double decode_rate(Engine& engine, const Workload& workload, int generate, const std::function<void()>& on_start) {
  // The clock runs from when every sequence has begun to answer until they have made their share of tokens.
  const int64_t wanted = int64_t{generate} * workload.sequences;
  int answering = 0;
  int64_t tokens = 0;
  std::optional<Outcome> ended;
  std::vector<Engine::RequestId> ids;
  for (int sequence = 0; sequence < workload.sequences; ++sequence) {
    Request request = make_request(engine, sequence, workload.depth, 1, Request::kUnlimited);
    if (const int count = engine.limits().adapters; workload.mix_adapters && count > 0)
      request.adapters = std::vector<AdapterChoice>{{sequence % count}};
    request.on_token = [&, is_first = true](Token /*token*/) mutable {
      answering += std::exchange(is_first, false) ? 1 : 0;
      ++tokens;
      return true;
    };
    request.on_end = [&](const Outcome& outcome) { ended = outcome; };
    ids.push_back(engine.add(std::move(request)));
  }
  while (answering < workload.sequences && !ended) engine.step();
  on_start();
  tokens = 0;
  const Stopwatch clock;
  while (tokens < wanted && !ended) engine.step();
  const double rate = static_cast<double>(tokens) / clock.seconds();

  const std::exception_ptr error = ended ? ended->error : nullptr;
  for (const Engine::RequestId id : ids) engine.cancel(id);
  while (engine.busy()) engine.step();
  if (error) std::rethrow_exception(error);
  if (tokens < wanted)
    fail(Error::Kind::kContextFull, "a context of {} is too short for this", engine.limits().context);
  return rate;
}

}  // namespace

Timing time_prefill(Model& model, const Workload& workload) {
  if (workload.prompt == 0) return {};
  Engine& engine = model.engine();
  const auto measure = [&](int tokens, const std::function<void()>& on_start) {
    engine.forget_cached_tokens();
    if (workload.depth > 0) model.run(make_request(engine, 0, workload.depth, 0, 1));
    Request request = make_request(engine, 0, workload.depth, tokens, 1);
    on_start();
    const Stopwatch clock;
    model.run(std::move(request));
    return tokens / clock.seconds();
  };
  model.run(make_request(engine, 0, 0, std::min(workload.prompt, 32), 1));  // to warm up
  return repeat(engine, workload, std::bind_front(measure, workload.prompt));
}

Timing time_decode(Model& model, const Workload& workload) {
  if (workload.generate == 0) return {};
  Engine& engine = model.engine();
  engine.forget_cached_tokens();
  decode_rate(engine, workload, std::min(workload.generate, 2), [] {});  // to warm up, and to fill the depth
  return repeat(engine, workload, std::bind_front(decode_rate, std::ref(engine), workload, workload.generate));
}

ReplayTiming time_replay(Model& model, const std::vector<Token>& prompt, const std::vector<Token>& answer,
                         int repeats) {
  if (answer.size() < 2) fail("an answer to replay needs at least 2 tokens");
  for (const Token token : answer)
    require_between("a token of the answer", token, 0, model.engine().limits().output_width - 1);
  ReplayTiming timing;
  std::array<std::vector<double>, 2> rates;
  for (int run = 0; run < 2 * repeats; ++run) {
    const bool drafts = run % 4 == 1 || run % 4 == 2;
    size_t given = 0;
    Stopwatch clock;
    Request request{.prompt = prompt, .max_tokens = static_cast<int>(answer.size()), .speculate = drafts};
    request.constrain = [&](std::span<float> logits) { logits[answer[given]] = std::numeric_limits<float>::max(); };
    request.on_token = [&](Token /*token*/) {
      if (given++ == 0) clock = {};
      return true;
    };
    const Outcome outcome = model.run(std::move(request));
    rates[drafts ? 1 : 0].push_back((given - 1) / clock.seconds());
    if (drafts) timing.outcome = outcome;
  }
  timing.plain = median(rates[0]);
  timing.drafting = median(rates[1]);
  return timing;
}

}  // namespace ingot
