// `ingot template`: the prompt that a chat template makes of a request.
#include "base/error.h"
#include "checkpoint/model_path.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "text/chat/chat_template.h"

namespace ingot::cli {
namespace {

ChatTemplate load_template(const std::string& name) {
  const auto path = resolve_model(name, Checkpoint::Parts::kNoWeights, progress_bar());
  const auto ending = path.extension();
  if (ending == ".jinja" || ending == ".jinja2" || ending == ".j2") return ChatTemplate::from_file(path);
  const auto found = ChatTemplate::from_checkpoint(open_checkpoint(path, Checkpoint::Parts::kNoWeights));
  if (!found) fail("{} has no chat template", name);
  return *found;
}

class Template final : public Command {
 public:
  std::vector<Argument> arguments() override {
    return {
        {.name = "TEMPLATE", .target = &source_, .help = "A .jinja file, or a model", .required = true},
        {.name = "--request", .target = &request_, .help = "A JSON file of the template's variables", .required = true},
        {.name = "--json", .target = &json_, .help = "Print the text, and the byte ranges that came from the request"}};
  }

  void run() override {
    const Json variables = read_json_file(request_);
    const MarkedText prompt = load_template(source_).render(variables);
    if (!json_) return print(prompt.text);
    Json ranges = Json::array();
    for (const auto& range : prompt.untrusted) ranges.push_back({range.begin, range.end});
    print(json_text({{"text", prompt.text}, {"untrusted", ranges}}) + "\n");
  }

 private:
  std::string source_;
  std::string request_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> template_command() { return std::make_unique<Template>(); }

}  // namespace ingot::cli
