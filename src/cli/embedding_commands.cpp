// `ingot embed` and `ingot rerank`.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "api/embeddings.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/model_arguments.h"

namespace ingot::cli {
namespace {

// Both take texts, as arguments or as the lines of a file, and a prompt.
class TextsCommand : public Command {
 protected:
  std::vector<Argument> arguments_with(std::vector<Argument> own) {
    const std::vector<Argument> shared = {
        {"TEXT", &texts_, "The texts"},
        {"-f,--file", &file_, "Read the texts from this file, one a line (/dev/stdin for a pipe)"},
        {"--prompt", &prompt_, "An instruction to use in place of the model's default"},
        {"--prompt-name", &prompt_name_, "One of the model's own prompts, such as query"},
        {"--truncate", &truncate_, "Cut a text that is too long, rather than refuse it"},
        {"--json", &json_, "Print one JSON object"},
    };
    std::ranges::copy(shared, std::back_inserter(own));
    return model_arguments_.around(own);
  }

  // Also settles `texts_` and `prompt_`.
  Model open_model() {
    if (texts_.empty() != file_.has_value()) fail("give the texts either as arguments or with --file");
    if (prompt_ && prompt_name_) fail("give --prompt or --prompt-name, not both");
    if (file_) read_lines(read_prose_file(*file_));
    ModelOptions options = model_arguments_.options();
    options.engine.idle_histories = 2;
    Model model(model_arguments_.name(), options);
    if (prompt_name_) prompt_ = model.blueprint().purpose.prompt_named(*prompt_name_);
    return model;
  }

  std::vector<std::string> texts_;
  std::optional<std::string> prompt_;
  bool truncate_ = false, json_ = false;

 private:
  void read_lines(std::string_view text) {
    if (text.ends_with('\n')) text.remove_suffix(1);
    for (const auto line : std::views::split(text, '\n')) texts_.emplace_back(line.begin(), line.end());
  }

  ModelArguments model_arguments_;
  std::optional<std::string> file_, prompt_name_;
};

class EmbedCommand final : public TextsCommand {
 public:
  std::vector<Argument> arguments() override {
    return arguments_with({{"--dimensions", &dimensions_, "Keep only this many of each embedding's first values"}});
  }

  void run() override {
    Model model = open_model();
    std::vector<std::string> arrays;
    for (const std::vector<float>& embedding : embed(model, texts_, {prompt_, truncate_, dimensions_})) {
      arrays.push_back(formatted("[{}]", joined(embedding, ",")));
    }
    if (json_) return print(formatted("{{\"embeddings\":[{}]}}\n", joined(arrays, ",")));
    for (const std::string& array : arrays) print(array + "\n");
  }

 private:
  std::optional<int> dimensions_;
};

class RerankCommand final : public TextsCommand {
 public:
  std::vector<Argument> arguments() override {
    return arguments_with({{"-q,--query", &query_, "What the texts should be relevant to", true}});
  }

  void run() override {
    Model model = open_model();
    const std::vector<float> scores = rerank(model, query_, texts_, {prompt_, truncate_});
    if (json_) return print(formatted("{{\"scores\":[{}]}}\n", joined(scores, ",")));
    std::vector<size_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
    for (const size_t index : order) print(formatted("{:.6g}\t{}\n", scores[index], texts_[index]));
  }

 private:
  std::string query_;
};

}  // namespace

std::unique_ptr<Command> embed_command() { return std::make_unique<EmbedCommand>(); }
std::unique_ptr<Command> rerank_command() { return std::make_unique<RerankCommand>(); }

}  // namespace ingot::cli
