// What goes into the next step. The oldest request always has first claim on rows and pages, so every request ends.
#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/engine.h"

namespace ingot {
namespace {

// The jobs with a prompt to read, oldest first. If the oldest has many steps to go, a far shorter one comes second and
// `shared` is set: the two then halve each step, so that a long prompt does not hold up every newcomer.
template <typename Jobs>
std::vector<typename Jobs::value_type> prompts_in_turn(const Jobs& jobs, int rows, bool& shared) {
  const auto left = [](const auto& job) { return job->known() - (job->history == nullptr ? 0 : job->history->fed); };
  std::vector<typename Jobs::value_type> prompts;
  std::ranges::copy_if(jobs, std::back_inserter(prompts), [&](const auto& job) { return left(job) > 0; });
  const auto shortest = std::ranges::min_element(prompts, {}, left);
  shared = prompts.size() > 1 && left(prompts[0]) > 2 * std::max(rows, left(*shortest));
  if (shared) std::rotate(prompts.begin() + 1, shortest, shortest + 1);
  return prompts;
}

}  // namespace

std::array<int32_t, 4> Engine::Job::positions(int32_t index) const {
  const int given = request.positions.size();
  if (index < given) return request.positions[index];
  const int32_t position = given == 0 ? index : std::ranges::max(request.positions.back()) + 1 + index - given;
  return {position, position, position, position};
}

Engine::Batch Engine::schedule() {
  Batch batch;
  bool short_of_pages = false;
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (is_generating(*job)) short_of_pages |= !add_run(batch, job, Run::Kind::kGenerated, 1);
  }
  // While answers stream, prompts take smaller chunks, so that a long one does not stall them.
  const int generated_rows = batch.step.rows.size();
  const int most_rows = generated_rows + (generated_rows > 0 ? std::max(1, limits_.step_rows / 4) : limits_.step_rows);
  bool shared = false;
  for (const std::shared_ptr<Job>& job : prompts_in_turn(jobs_, most_rows - generated_rows, shared)) {
    int rows = most_rows - batch.step.rows.size();
    if (std::exchange(shared, false)) rows -= rows / 2;
    if (rows <= 0 || short_of_pages || (job->history == nullptr && !admit(*job, rows))) break;
    if (job->history->fed >= job->known()) continue;
    // One row a step is how users ask to see what decoding computes.
    const bool decodes = limits_.step_rows == 1 && !limits_.bidirectional &&
                         job->end_outside_images(job->history->fed, job->history->fed + 1) == job->history->fed + 1;
    short_of_pages = !add_run(batch, job, decodes ? Run::Kind::kGenerated : Run::Kind::kPrompt, rows);
  }
  return batch;
}

// Whether its next rows are tokens that it drew, or the one that the step in flight is drawing.
bool Engine::is_generating(const Job& job) const {
  if (job.history == nullptr) return false;
  if (job.history->fed == job.known() - 1) return !job.output.empty();
  if (job.history->fed < job.known()) return job.decoding;  // a wrong draft took its recurrent states back
  if (job.history->fed > job.known() || in_flight_.empty() || limit_reached(job, 1)) return false;
  if (job.known() == limits_.stretch_after) return false;
  return std::ranges::any_of(in_flight_.back(), [&](const Receipt& run) { return run.job.get() == &job && run.drawn; });
}

// Drafts follow a token that the host has seen. All sequences wait together, or they would take turns at the device.
bool Engine::awaits_tokens() const {
  return !in_flight_.empty() && std::ranges::any_of(in_flight_.back(), [&](const Receipt& run) {
    const Job& job = *run.job;
    const auto is_hopeful = [&](const std::unique_ptr<Drafter>& drafter) {
      return drafter->is_hopeful(job.history->tokens, draft_budget(job));
    };
    return !run.drafts.empty() ||
           (job.history != nullptr && job.decoding && std::ranges::any_of(job.drafters, is_hopeful));
  });
}

bool Engine::admit(Job& job, int rows) {
  std::vector<Token> tokens = job.request.prompt;
  tokens.insert(tokens.end(), job.output.begin(), job.output.end());
  const Scope scope{job.request.cache_scope, job.known() > limits_.stretch_after, *job.request.adapters};
  History* history =
      histories_.open(std::move(tokens), scope, limits_.bidirectional ? 0 : job.next_output, job.request.prompt.size());
  if (history == nullptr) return false;
  // A page is kept back for each running sequence to grow into.
  if (!histories_.reserve(*history, std::min(job.known(), history->fed + rows), running())) {
    histories_.retire(*history);
    return false;
  }
  job.history = history;
  job.decoding = false;
  if (job.cached_tokens) return true;
  job.cached_tokens = history->fed;
  if (job.request.speculate && job.request.max_tokens > 1)
    job.drafters = speculation_.drafters(scope, job.request.sampling.draw);
  return true;
}

DraftBudget Engine::draft_budget(const Job& job) const {
  const int sequences = running();
  int most = Speculation::kRows / sequences - std::max(1, job.known() - job.history->fed);
  while (most > 0 && limit_reached(job, most)) --most;
  return speculation_.budget(sequences, most);
}

std::vector<Token> Engine::draft(Job& job) {
  if (job.output.empty() || job.history->fed == job.known() || running() > Speculation::kRows / 2) return {};
  std::vector<Token> drafts = speculation_.draft(job.drafters, job.history->tokens, draft_budget(job));
  const auto is_foreign = [&](Token token) { return token < 0 || token >= limits_.output_width; };
  drafts.erase(std::ranges::find_if(drafts, is_foreign), drafts.end());
  return drafts;
}

// Returns false if there are no pages for it.
bool Engine::add_run(Batch& batch, const std::shared_ptr<Job>& job, Run::Kind kind, int rows) {
  History& history = *job->history;
  const int start = history.fed;
  const bool drawn = job->draws_on_device();
  const bool generates = kind == Run::Kind::kGenerated && job->decoding;
  int end = std::max(start + 1, generates ? job->known() : std::min(job->known(), start + rows));
  const int64_t host_rows = std::max(1, limits_.output_rows - batch.host_rows);
  if (!drawn) end = std::min<int64_t>(end, job->next_output + host_rows);
  end = std::min(end, history.next_snapshot());
  end = limits_.bidirectional ? job->known() : job->end_outside_images(start, end);
  if (!job->fetch_images(start, end)) return true;
  std::vector<Token> drafts = generates ? draft(*job) : std::vector<Token>{};
  while (!histories_.reserve(history, end + drafts.size())) {
    if (std::exchange(drafts, {}).empty()) return false;
  }
  if (!drafts.empty() && !histories_.mark(history, end + drafts.size())) drafts.clear();
  const int known_outputs = std::max(0, end - job->next_output), outputs = known_outputs + drafts.size();
  job->next_output += known_outputs;
  history.fed = end;
  history.unsubmitted = start;
  end += drafts.size();

  for (int32_t at = start; at < end; ++at) {
    const int past_known = at - job->known();
    const Token token = past_known < 0 ? history.tokens[at] : drafts.empty() ? Row::kLastDrawn : drafts[past_known];
    batch.step.rows.push_back({token, job->positions(at), limits_.bidirectional ? end : at + 1});
  }
  job->add_image_rows(start, end, batch.step);
  Run run{history.sequence, kind, start, end - start, history.pages, outputs};
  run.stretched = job->known() > limits_.stretch_after;
  run.adapters = history.scope.adapters;
  if (drawn && outputs > 0) run.draw = job->request.sampling.draw;
  batch.receipts.push_back({job, kind, start, end, outputs, run.draw.has_value(), std::move(drafts)});
  batch.step.runs.push_back(std::move(run));
  batch.host_rows += drawn ? 0 : outputs;
  return true;
}

// Its rows become idle, so they go only if their pages are needed. It waits, and computes again what it lost.
void Engine::preempt_youngest() {
  for (const std::shared_ptr<Job>& job : jobs_ | std::views::reverse) {
    if (job->history != nullptr) return histories_.retire(*std::exchange(job->history, nullptr));
  }
}

}  // namespace ingot
