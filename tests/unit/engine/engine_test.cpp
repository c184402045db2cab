// Whatever the engine does with pages, batches and cached tokens, a request gets what it would get alone.
#include <random>

#include "base/error.h"
#include "engine/open_engine.h"
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

constexpr int kRecurrent = -1;

Blueprint tiny_model(int window) {
  const DecoderShape shape{.type = &kQ8_0,
                           .width = 32,
                           .heads = 2,
                           .key_heads = 1,
                           .head_width = 16,
                           .hidden = 32,
                           .window = std::max(0, window),
                           .convolves = window == kRecurrent};
  const Graph graph = build([&](SeededGraph& g) { return g.decoder(shape); });
  return {.graph = graph, .vocabulary = kSeededVocabulary, .max_context = 400};
}

struct Answer {
  std::vector<Token> tokens;
  std::vector<float> logits;
  std::optional<Outcome> outcome;
};

Engine::RequestId ask(Engine& engine, Request request, Answer& answer, bool wants_logits = false) {
  request.on_token = [&answer](Token token) {
    answer.tokens.push_back(token);
    return token % 29 != 0;
  };
  if (wants_logits) {
    request.on_output = [&answer](int /*position*/, std::span<const float> row) { answer.logits.push_back(row[7]); };
  }
  request.on_end = [&answer](const Outcome& outcome) { answer.outcome = outcome; };
  return engine.add(std::move(request));
}

Answer ask_and_wait(Engine& engine, const Request& request, bool wants_logits = false) {
  Answer answer;
  ask(engine, request, answer, wants_logits);
  while (engine.busy()) engine.step();
  return answer;
}

// Each prompt is an edit of an earlier one, or of what that was answered.
std::vector<Request> related_requests(std::mt19937& random, Engine& cold, std::vector<Answer>& answers) {
  std::vector<Request> requests;
  for (int i = 0; i < 24; ++i) {
    Request request{.max_tokens = static_cast<int>(random() % 70), .sampling = {{.temperature = 1, .seed = random()}}};
    // Four favoured tokens make an answer repeat itself, so that drafts are made, and some are right.
    if (i % 2 == 1) request.sampling.bias = {{1, 12}, {2, 10}, {3, 9}, {4, 9}};
    if (i > 0) {
      const size_t parent = random() % i;
      request.prompt = requests[parent].prompt;
      std::ranges::copy(answers[parent].tokens, std::back_inserter(request.prompt));
      request.prompt.resize(std::min<size_t>(request.prompt.size(), random() % 300));
    }
    for (int fresh = random() % 90; fresh >= 0; --fresh) request.prompt.push_back(random() % kSeededVocabulary);
    request.first_output = request.prompt.size() - 1 - random() % std::min<size_t>(request.prompt.size(), 9);
    answers.push_back(ask_and_wait(cold, requests.emplace_back(std::move(request)), i % 3 == 0));
  }
  return requests;
}

class EngineOnHost : public BackendTest {};

TEST_P(EngineOnHost, CrowdedCachedAndPreemptedRequestsGetTheBitsOfAColdRun) {
  for (const int window : {0, 40, kRecurrent}) {
    const Blueprint model = tiny_model(window);
    std::mt19937 random(window);
    std::vector<Answer> expected;
    const auto cold = open_engine(model, {.device = GetParam(), .threads = 1, .idle_histories = 0, .speculate = false});
    const std::vector<Request> requests = related_requests(random, *cold, expected);

    // Room for about one and a half contexts.
    EngineOptions options{.device = GetParam(), .threads = 2, .context = 400, .step_rows = 50, .sequences = 6};
    options.memory =
        weight_bytes(model.graph) + 600 * 2 * 32 * (GetParam() == "reference" ? 4 : 2) + 6 * state_bytes(model.graph);
    const auto engine = open_engine(model, options);
    std::vector<Answer> actual(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      ask(*engine, requests[i], actual[i], i % 3 == 0);
      Answer abandoned;
      const Engine::RequestId id = ask(*engine, requests[random() % requests.size()], abandoned);
      for (int steps = random() % 12; steps > 0; --steps) engine->step();
      engine->cancel(id);
    }
    while (engine->busy()) engine->step();

    int cached = 0;
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(actual[i].tokens, expected[i].tokens) << i;
      EXPECT_EQ(actual[i].logits, expected[i].logits) << i;
      EXPECT_EQ(actual[i].outcome->reason, expected[i].outcome->reason) << i;
      cached += actual[i].outcome->cached_tokens;
    }
    EXPECT_GT(cached, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, EngineOnHost, ::testing::Values("reference", "cpu"),
                         [](const auto& info) { return info.param; });

TEST(Engine, TheNextTurnComputesOnlyWhatIsNew) {
  const auto engine = open_engine(tiny_model(40), {.device = "reference"});
  Request request{.prompt = std::vector<Token>(150, 3), .max_tokens = 1};
  ask_and_wait(*engine, request);
  request.prompt.resize(160, 4);
  EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 150);
  request.cache_scope = 1;
  EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 0);
}

TEST(Engine, ARecurrentModelResumesFromASnapshotWhenTheEndOfItsPromptChanges) {
  const auto engine = open_engine(tiny_model(kRecurrent), {.device = "reference"});
  Request request{.prompt = std::vector<Token>(150, 3), .max_tokens = 5};
  ask_and_wait(*engine, request);
  request.prompt[145] = 4;
  EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 128);
}

TEST(Engine, AnAnswerThatRepeatsItselfTakesFewerStepsThanTokens) {
  const auto engine = open_engine(tiny_model(0), {.device = "reference"});
  Answer answer;
  ask(*engine, {.prompt = {1, 2, 3}, .max_tokens = 100, .sampling = {.bias = {{5, 1000}}}}, answer);
  int steps = 0;
  for (; engine->busy(); ++steps) engine->step();
  EXPECT_EQ(answer.tokens, std::vector<Token>(100, 5));
  EXPECT_LT(steps, 30);
}

TEST(Engine, AnAnswerEndsWhereTheContextDoes) {
  const auto engine = open_engine(tiny_model(0), {.device = "reference", .context = 10});
  const Answer answer = ask_and_wait(*engine, {.prompt = {1, 2, 3}, .sampling = {.bias = {{5, 1000}}}});
  EXPECT_EQ(answer.tokens, std::vector<Token>(7, 5));
  EXPECT_EQ(answer.outcome->reason, Outcome::Reason::kContextFull);
}

TEST(Engine, ACallbackThatThrowsFailsOnlyItsOwnRequest) {
  const auto engine = open_engine(tiny_model(0), {.device = "reference"});
  Answer broken;
  ask(*engine, {.prompt = {1}, .constrain = [](std::span<float> /*logits*/) { fail("no"); }}, broken);
  const Answer sound = ask_and_wait(*engine, {.prompt = {2}, .max_tokens = 4, .sampling = {.bias = {{5, 1000}}}});
  EXPECT_EQ(broken.outcome->reason, Outcome::Reason::kFailed);
  EXPECT_EQ(sound.tokens.size(), 4);
}

TEST(Sampling, PenaltiesFollowTheirDefinitions) {
  const Sampling sampling{.repetition_penalty = 2, .presence_penalty = 1, .frequency_penalty = 0.25F, .bias = {{3, 5}}};
  std::vector<float> logits = {4, -4, 4, 4, 4};
  adjust_logits(sampling, std::vector{0, 0, 1}, std::vector{2, 2}, logits);
  EXPECT_EQ(logits, (std::vector<float>{2, -8, 2 - 1 - 0.5F, 9, 4}));
}

}  // namespace
}  // namespace ingot::testing
