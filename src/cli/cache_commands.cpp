// `ingot pull`, `ingot list` and `ingot rm`.
#include <algorithm>

#include "base/format.h"
#include "checkpoint/model_path.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"

namespace ingot::cli {
namespace {

Argument model_names(std::vector<std::string>& names) {
  return {.name = "MODEL", .target = &names, .help = "owner/repo or owner/repo:Q4_K_M", .required = true};
}

class Pull final : public Command {
 public:
  std::vector<Argument> arguments() override { return {model_names(names_)}; }

  void run() override {
    for (const std::string& name : names_) print(pull_model(name, progress_bar()).string() + "\n");
  }

 private:
  std::vector<std::string> names_;
};

class List final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {{.name = "--json", .target = &json_, .help = "Print one JSON object"}};
  }

  void run() override {
    const std::vector<CachedModel> models = cached_models();
    if (json_) {
      Json rows = Json::array();
      for (const CachedModel& model : models) {
        rows.push_back({{"name", model.name}, {"bytes", model.bytes}, {"has_weights", model.has_weights}});
      }
      return print(json_text({{"models", rows}}) + "\n");
    }
    if (models.empty()) tell("No models are cached. `ingot pull owner/repo` downloads one.");
    size_t width = 0;
    for (const CachedModel& model : models) width = std::max(width, model.name.size());
    for (const CachedModel& model : models) {
      print(formatted("{:{}}  {:>8}{}\n", model.name, width, formatted_bytes(model.bytes),
                      model.has_weights ? "" : "  (without weights)"));
    }
  }

 private:
  bool json_ = false;
};

class Remove final : public Command {
 public:
  std::vector<Argument> arguments() override { return {model_names(names_)}; }

  void run() override {
    for (const std::string& name : names_)
      tell(formatted("Removed {} ({})", name, formatted_bytes(remove_model(name))));
  }

 private:
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Command> pull_command() { return std::make_unique<Pull>(); }
std::unique_ptr<Command> list_command() { return std::make_unique<List>(); }
std::unique_ptr<Command> remove_command() { return std::make_unique<Remove>(); }

}  // namespace ingot::cli
