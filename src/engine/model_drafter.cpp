#include "engine/model_drafter.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"

namespace ingot {
namespace {

constexpr float kPriorAcceptance = 0.8F;
constexpr int kFreeRounds = 3;       // whose time is not held against a sequence, since the estimate may be stale
constexpr int kMostHiddenRows = 32;  // that wait for a draft to feed them

// Its history holds only tokens that are certain. The rows of drafts lie past that, and are always undone.
class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::shared_ptr<DraftModel> model, Scope scope, const Draw& draw)
      : model_(std::move(model)), scope_(std::move(scope)), draw_(draw) {}
  ModelDrafter(const ModelDrafter&) = delete;

  ~ModelDrafter() override {
    if (history_ != nullptr) sound_ ? model_->histories.retire(*history_) : model_->histories.forget(*history_);
  }

  bool is_hopeful(std::span<const Token> tokens, DraftBudget budget) override { return wanted(tokens, budget) > 0; }

  std::vector<Token> draft(std::span<const Token> tokens, DraftBudget budget) override {
    const int count = wanted(tokens, budget);
    if (count == 0 || !feed(tokens.subspan(shift_), tokens.size() - shift_, true)) return {};
    ++rounds_;
    drafted_at_ = tokens.size();
    drafts_ = {drawn_};
    Histories& histories = model_->histories;
    const int start = history_->fed;
    if (count > 1 && histories.reserve(*history_, start + count - 1) && histories.mark(*history_, start + 1)) {
      for (int index = start; drafts_.size() < count; ++index) {
        run(index, {&drafts_.back(), 1}, own_hidden_, true);
        drafts_.push_back(drawn_);
      }
      histories.settle(*history_);
    }
    return drafts_;
  }

  void observe(std::span<const Token> tokens, int start, std::span<const float> hidden) override {
    const int width = model_->hidden_width;
    if (width == 0) return;
    if (start < hidden_start_ || start > hidden_start_ + hidden_.size() / width) hidden_start_ = start;
    hidden_.resize(int64_t{start - hidden_start_} * width);
    hidden_.insert(hidden_.end(), hidden.begin(), hidden.end());
    if (hidden_.size() / width <= kMostHiddenRows) return;
    const int last = hidden_start_ + hidden_.size() / width - 1;
    feed(tokens.subspan(shift_), last, false);
    hidden_.erase(hidden_.begin(), hidden_.end() - width);
    hidden_start_ = last;
  }

 private:
  // Scores the last drafts, and returns how many to make now.
  int wanted(std::span<const Token> tokens, DraftBudget budget) {
    while (!drafts_.empty() && drafted_at_ < tokens.size()) {
      const bool right = drafts_.front() == tokens[drafted_at_++];
      acceptance_.add(right);
      drafts_.erase(drafts_.begin(), right ? drafts_.begin() + 1 : drafts_.end());
    }
    const double seconds = rounds_ < kFreeRounds ? 0 : model_->draft_seconds;
    int count = 0;
    while (budget.take(std::pow(acceptance_.chance(), count + 1), seconds)) ++count;
    return count > 0 && tokens.size() + count <= model_->context ? count : 0;
  }

  // Brings the history up to `end` rows. Returns false if there is no room, or nothing to do.
  bool feed(std::span<const Token> inputs, int end, bool draws) {
    Histories& histories = model_->histories;
    if (end > model_->context) return false;
    if (history_ == nullptr) history_ = histories.open({inputs.begin(), inputs.end()}, scope_, end - 1, inputs.size());
    if (history_ == nullptr || history_->fed >= end) return false;
    history_->tokens.insert(history_->tokens.end(), inputs.begin() + history_->tokens.size(), inputs.end());
    while (history_->fed < end) {
      const int start = history_->fed, stop = std::min({end, start + model_->step_rows, history_->next_snapshot()});
      if (!histories.reserve(*history_, stop)) return false;
      run(start, inputs.subspan(start, stop - start), hidden_of(start, stop), draws && stop == end);
      history_->fed = stop;
      histories.note_submitted(*history_);
    }
    return true;
  }

  // Zeros stand in for the rows that the model took from its cache, and so did not compute.
  std::vector<float> hidden_of(int start, int stop) const {
    const int64_t width = model_->hidden_width;
    std::vector<float> rows((stop - start) * width);
    for (int row = std::max(start, hidden_start_); row < stop && (row - hidden_start_) * width < hidden_.size(); ++row)
      std::copy_n(&hidden_[(row - hidden_start_) * width], width, &rows[(row - start) * width]);
    return rows;
  }

  void run(int start, std::span<const Token> inputs, std::vector<float> hidden, bool draws) {
    constexpr int kFewRows = 8;
    const Stopwatch clock;
    Step step{.embeddings = std::move(hidden)};
    for (int32_t at = start; const Token input : inputs) {
      const Token token = input >= 0 && input < model_->vocabulary ? input : 0;
      Row& row = step.rows.emplace_back(Row{shift_ == 0 ? token : Row::kEmbedded, {at, at, at, at}, at + 1});
      if (shift_ > 0) row.positions[DraftModel::kTokenAxis] = token;
      ++at;
    }
    const int count = inputs.size();
    Run& run =
        step.runs.emplace_back(Run{history_->sequence, count > kFewRows ? Run::Kind::kPrompt : Run::Kind::kGenerated,
                                   start, count, history_->pages, draws ? 1 : 0});
    // A device keys its noise by the row's own index, and a head's row stands for the model's next.
    if (draws && (shift_ == 0 || draw_.temperature == 0)) run.draw = draw_;
    sound_ = false;
    model_->backend->submit(step);
    const StepResult result = model_->backend->collect();
    sound_ = true;
    if (!draws) return;
    drawn_ = run.draw ? result.tokens[0] : draw_token(result.values, draw_, start + count - 1 + shift_);
    own_hidden_.assign(result.hidden.end() - model_->hidden_width, result.hidden.end());
    double& least = model_->draft_seconds;
    if (count <= kFewRows) least = least == 0 ? clock.seconds() : std::min(clock.seconds(), least * 1.02);
  }

  std::shared_ptr<DraftModel> model_;
  Scope scope_;
  Draw draw_;
  int shift_ = model_->hidden_width > 0 ? 1 : 0;  // its row i takes token i + shift_
  History* history_ = nullptr;
  bool sound_ = true;  // false once a step has failed
  Acceptance acceptance_{kPriorAcceptance};
  int rounds_ = 0;
  std::vector<Token> drafts_;  // that have yet to be scored
  size_t drafted_at_ = 0;
  Token drawn_ = 0;
  std::vector<float> hidden_, own_hidden_;  // the model's, from hidden_start_ on; and the head's last
  int hidden_start_ = 0;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::shared_ptr<DraftModel> model, Scope scope, const Draw& draw) {
  return std::make_unique<ModelDrafter>(std::move(model), std::move(scope), draw);
}

}  // namespace ingot
