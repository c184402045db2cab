// Whatever the engine does with pages, batches, drafts and cached tokens, a request gets what it would get alone.
#include <algorithm>
#include <cmath>
#include <deque>
#include <fstream>
#include <random>

#include "base/format.h"
#include "engine/cold_store.h"
#include "engine/memory_plan.h"
#include "support/requests.h"

namespace ingot::testing {
namespace {

namespace fs = std::filesystem;

struct Folder {
  ~Folder() { fs::remove_all(path); }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const fs::path& file : fs::recursive_directory_iterator(path)) {
      if (is_regular_file(file)) found.push_back(file);
    }
    return found;
  }

  fs::path path = fs::path(::testing::TempDir()) / formatted("ingot-cache-{}", getpid());
};

// Four favoured tokens make an answer repeat itself, so that drafts are made, and some are right.
const std::map<Token, float> kRepetitive = {{1, 12}, {2, 10}, {3, 9}, {4, 9}};

// Each prompt is an edit of an earlier one, or of what that was answered.
std::vector<Request> related_requests(std::mt19937& random, Engine& cold, std::vector<Answer>& answers) {
  std::vector<Request> requests;
  for (int i = 0; i < 40; ++i) {
    Request request{.max_tokens = static_cast<int>(random() % 70), .sampling = {{.temperature = 1, .seed = random()}}};
    if (i % 2 == 1) request.sampling.bias = kRepetitive;
    if (random() % 4 == 0) request.adapters = {{static_cast<int>(random() % 2), 1}};
    if (i > 0) {
      const size_t parent = random() % i;
      request.prompt = requests[parent].prompt;
      std::ranges::copy(answers[parent].tokens, std::back_inserter(request.prompt));
      request.prompt.resize(std::min<size_t>(request.prompt.size(), 50 + random() % 250));
    }
    for (int fresh = random() % 90; fresh >= 0; --fresh) request.prompt.push_back(random() % kSeededVocabulary);
    request.first_output = request.prompt.size() - 1 - random() % std::min<size_t>(request.prompt.size(), 9);
    answers.push_back(ask_and_wait(cold, requests.emplace_back(std::move(request)), i % 3 == 0));
  }
  return requests;
}

// Runs a backend at once, but lets the engine run ahead of it as a GPU does.
class Pipelined final : public Backend {
 public:
  explicit Pipelined(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {}

  const Traits& traits() const override { return traits_; }
  void copy_states(int from, int to) override { inner_->copy_states(from, to); }

  void submit(const Step& given) override {
    Step step = given;
    for (int row = 0; const Run& run : step.runs) {
      if (step.rows[row].token == Row::kLastDrawn) step.rows[row].token = last_drawn_.at(run.sequence);
      row += run.count;
    }
    inner_->submit(step);
    const StepResult& result = results_.emplace_back(inner_->collect());
    for (int drawn = 0; const Run& run : step.runs) {
      if (run.draw) last_drawn_[run.sequence] = result.tokens[(drawn += run.outputs) - 1];
    }
  }

  StepResult collect() override {
    StepResult result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

 private:
  std::unique_ptr<Backend> inner_;
  Traits traits_{.steps_in_flight = 2};
  std::deque<StepResult> results_;
  std::map<int, Token> last_drawn_;
};

// With room for about one and a half contexts.
std::unique_ptr<Engine> pipelined_engine(const Blueprint& model) {
  const Graph& graph = model.graph;
  auto backend = std::make_unique<Pipelined>(open_backend("cpu", graph, {.threads = 1}));
  Histories histories(*backend, Pages(graph.page_table_windows, {10, 10}), {6, 6, !graph.states.empty()});
  return std::make_unique<Engine>(std::move(backend), std::move(histories),
                                  Speculation({true, {.row = 0.05F, .replays = !graph.states.empty()}, false}),
                                  Engine::Limits{kSeededVocabulary, kSeededVocabulary, 400, 50, 50, false, 400, {}, 2});
}

// Asks them all, with some others that it abandons, and takes a new engine from `open` every so often.
void expect_cold_results(const std::string& device, int restart_every,
                         const std::function<std::unique_ptr<Engine>(const Blueprint&)>& open) {
  for (const int window : {0, 40, kRecurrent}) {
    SCOPED_TRACE(window);
    Blueprint model = tiny_model(window);
    model.graph = with_seeded_adapters(model.graph, model.adapters = 2);
    std::mt19937 random(window + ::testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
    std::vector<Answer> expected;
    const auto cold = open_engine(model, {.device = device, .threads = 1, .idle_histories = 0, .speculate = false});
    const std::vector<Request> requests = related_requests(random, *cold, expected);

    std::unique_ptr<Engine> engine;
    std::vector<Answer> actual(requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
      if (i % restart_every == 0) engine.reset(), engine = open(model);
      ask(*engine, requests[i], actual[i], i % 3 == 0);
      Answer abandoned;
      const Engine::RequestId id = ask(*engine, requests[random() % requests.size()], abandoned);
      for (int steps = random() % 60; steps > 0; --steps) engine->step();
      engine->cancel(id);
      while ((i + 1) % restart_every == 0 && engine->busy()) engine->step();
    }

    Outcome total;
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(actual[i].tokens, expected[i].tokens) << i;
      EXPECT_TRUE(actual[i].logits == expected[i].logits) << i;
      EXPECT_EQ(actual[i].outcome->reason, expected[i].outcome->reason) << i;
      total.cached_tokens += actual[i].outcome->cached_tokens;
      total.drafted_tokens += actual[i].outcome->drafted_tokens;
      total.accepted_tokens += actual[i].outcome->accepted_tokens;
    }
    EXPECT_GT(total.cached_tokens, 0);
    EXPECT_GT(total.accepted_tokens, 0);
    EXPECT_GT(total.drafted_tokens, total.accepted_tokens);
  }
}

EngineOptions crowded(const Blueprint& model, const std::string& device) {
  EngineOptions options{.device = device, .threads = 2, .context = 400, .step_rows = 50, .sequences = 6};
  options.row_cost = 0.05F;
  options.memory = memory_for(model, options) + 20'000;
  return options;
}

TEST(Reuse, CrowdedCachedAndPreemptedRequestsGetTheBitsOfAColdRun) {
  expect_cold_results("reference", 40,
                      [](const Blueprint& model) { return open_engine(model, crowded(model, "reference")); });
}

TEST(Reuse, SoDoTheyOnADeviceThatRunsAhead) { expect_cold_results("cpu", 40, pipelined_engine); }

TEST(Reuse, SoDoTheyWithADraftModel) {
  expect_cold_results("cpu", 40, [](const Blueprint& model) {
    EngineOptions options{.device = "cpu", .threads = 1, .context = 400, .step_rows = 50, .row_cost = 0.05F};
    options.draft_model = std::make_shared<Blueprint>(model);
    return open_engine(model, options);
  });
}

TEST(Reuse, SoDoTheyAcrossEvictionsRestartsAndDamagedFiles) {
  const Folder folder;
  int restarts = 0;
  expect_cold_results("cpu", 5, [&](const Blueprint& model) {
    EngineOptions options = crowded(model, "cpu");
    options.cold_cache = {30'000, folder.path, 400'000, std::to_string(restarts++ / 8)};
    const std::vector<fs::path> files = exists(folder.path) ? folder.files() : std::vector<fs::path>{};
    for (size_t i = 0; i < files.size(); i += 7) std::fstream(files[i]).seekp(500) << "damage";
    return open_engine(model, options);
  });
}

INGOT_BACKEND_SUITE(Engines);

TEST_P(Engines, DraftsChangeNoTokenOfAnyKindOfLayer) {
  for (const int window : {0, 20, kRecurrent}) {
    const Blueprint model = tiny_model(window);
    const auto answer = [&](EngineOptions options, const Sampling& sampling) {
      options.device = GetParam();
      options.row_cost = 0.05F;
      return ask_and_wait(
          *open_engine(model, options),
          {.prompt = {1, 2, 3}, .max_tokens = 150, .sampling = sampling, .on_token = [](Token) { return true; }});
    };
    // The first repeats itself, and a GPU draws it by itself.
    for (const Sampling& sampling : {Sampling{}, Sampling{.draw = {.temperature = 1}, .bias = kRepetitive}}) {
      const Answer plain = answer({.speculate = false}, sampling);
      EXPECT_EQ(answer({}, sampling).tokens, plain.tokens) << window;
    }
    // A model is its own best drafter, at any temperature.
    const Sampling warm{.draw = {.temperature = 1, .top_k = 5, .seed = 3}};
    const Answer drafted = answer({.draft_model = std::make_shared<Blueprint>(model)}, warm);
    EXPECT_EQ(drafted.tokens, answer({.speculate = false}, warm).tokens) << window;
    EXPECT_GT(drafted.outcome->accepted_tokens, drafted.tokens.size() / 2) << window;
  }
}

TEST_P(Engines, EvictedPagesComeBackFromMemoryAndFromAFolder) {
  for (const int window : {0, 20, kRecurrent}) {
    const Folder folder;
    const Blueprint model = tiny_model(window);
    Request request{.prompt = std::vector<Token>(150, 3), .max_tokens = 3};
    const auto open = [&](const ColdCacheOptions& cold, int idle) {
      return open_engine(model, {.device = GetParam(), .step_rows = 64, .idle_histories = idle, .cold_cache = cold});
    };
    const auto expect_hit = [&](Engine& engine, const Answer& first, int cached) {
      const Answer again = ask_and_wait(engine, request, true);
      EXPECT_EQ(again.outcome->cached_tokens, cached) << window;
      EXPECT_TRUE(again.logits == first.logits) << window;
    };
    const auto engine = open({.memory = 1 << 20}, 1);
    const Answer first = ask_and_wait(*engine, request, true);
    ask_and_wait(*engine, {.prompt = std::vector<Token>(200, 4), .max_tokens = 1});
    expect_hit(*engine, first, 128);

    expect_hit(*open({.folder = folder.path, .identity = "a"}, 4), first, 0);
    expect_hit(*open({.folder = folder.path, .identity = "a"}, 4), first, 128);
    expect_hit(*open({.folder = folder.path, .identity = "b"}, 4), first, 0);
    request.cache_scope = 1;
    expect_hit(*open({.folder = folder.path, .identity = "a"}, 4), first, 0);
  }
}

TEST(Speculation, AnAnswerThatRepeatsItselfTakesFewerStepsThanTokens) {
  for (const int window : {0, kRecurrent}) {
    const auto engine = pipelined_engine(tiny_model(window));
    Answer answer;
    ask(*engine, {.prompt = {1, 2, 3}, .max_tokens = 100, .sampling = {.bias = {{5, 1000}}}}, answer);
    int steps = 0;
    for (; engine->busy(); ++steps) engine->step();
    EXPECT_EQ(answer.tokens, std::vector<Token>(100, 5));
    EXPECT_LT(steps, 30);
  }
}

TEST(Speculation, DraftsShortenWithTheirChanceTheirCostAndTheLoad) {
  const auto drafts = [](float acceptance, const StepCosts& costs, int sequences) {
    DraftBudget budget(costs, sequences, 7);
    int count = 0;
    while (budget.take(std::pow(acceptance, count + 1))) ++count;
    return count;
  };
  EXPECT_EQ(drafts(0.99F, {0.25F}, 1), 7);
  EXPECT_EQ(drafts(0.7F, {0.25F}, 1), 2);  // 1.7 / 1.25, 2.19 / 1.5, and then 2.53 / 1.75 tokens in a step's time
  EXPECT_EQ(drafts(0.2F, {0.25F}, 1), 0);
  EXPECT_EQ(drafts(0.55F, {0.25F}, 4), 0);  // 4.55 / 2 is less than 4 / 1.75
}

TEST(ColdStore, AFolderIsPrivateAndKeepsTheNewestWithinItsBudget) {
  const Folder folder;
  const ColdStore::Options options{.folder = folder.path, .disk_bytes = 3500};
  const auto key = [](char digit) { return std::string(64, digit); };
  const ColdStore::Time now = ColdStore::Time::clock::now();
  for (const char digit : {'1', '2', '3', '4', '5'}) {
    ColdStore(options).keep(key(digit), now + std::chrono::seconds(digit == '1' ? 'z' : digit), false,
                            [&] { return std::make_shared<const std::string>(1000, digit); });
  }
  ColdStore store(options);
  for (const char digit : {'1', '4', '5'}) EXPECT_EQ(*store.get(key(digit), 1000), std::string(1000, digit));
  ASSERT_EQ(folder.files().size(), 3);
  for (const fs::path& path : {folder.files()[0], folder.files()[0].parent_path()})
    EXPECT_EQ(fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all), fs::perms::none);
}

}  // namespace
}  // namespace ingot::testing
