// A request's life, and what it reuses of earlier ones.
#include "base/error.h"
#include "support/requests.h"

namespace ingot::testing {
namespace {

TEST(Engine, TheNextTurnComputesOnlyWhatIsNew) {
  const auto engine = open_engine(tiny_model(40), {.device = "reference"});
  Request request{.prompt = std::vector<Token>(150, 3), .max_tokens = 1};
  ask_and_wait(*engine, request);
  request.prompt.resize(160, 4);
  EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 150);
  request.cache_scope = 1;
  EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 0);
}

TEST(Engine, LayersThatCannotRewindResumeFromSnapshots) {
  for (const int window : {20, kRecurrent}) {
    const auto engine = open_engine(tiny_model(window), {.device = "cpu", .threads = 1});
    Request request{.prompt = std::vector<Token>(300, 3), .max_tokens = 90, .sampling = {.bias = {{5, 1000}}}};
    ask_and_wait(*engine, request);
    request.prompt[295] = 4;
    EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 256) << "the end of the prompt changed";
    request.prompt[140] = 4;
    EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 0);
    request.prompt[140] = 6;
    EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 128) << "two prompts have parted there before";
  }
}

TEST(Engine, PromptsThatArriveTogetherComputeWhatTheyShareOnce) {
  const auto engine = open_engine(tiny_model(0), {.device = "cpu", .threads = 1});
  const Request request{.prompt = std::vector<Token>(130, 3), .max_tokens = 9};
  Answer first;
  ask(*engine, request, first);
  EXPECT_EQ(ask_and_wait(*engine, request).outcome->cached_tokens, 128);
}

TEST(Engine, AShortPromptIsAnsweredWhileAnOlderLongOneIsRead) {
  const auto engine = open_engine(tiny_model(0), {.device = "cpu", .threads = 1, .step_rows = 32});
  Answer older, newer;
  ask(*engine, {.prompt = std::vector<Token>(390, 3), .max_tokens = 1}, older);
  ask(*engine, {.prompt = {1, 2}, .max_tokens = 1}, newer);
  engine->step();
  EXPECT_EQ(newer.tokens.size(), 1);
  EXPECT_FALSE(older.outcome);
  while (engine->busy()) engine->step();
  EXPECT_EQ(older.tokens.size(), 1);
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
