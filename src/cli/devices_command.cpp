// `ingot devices`: the hardware that was found.
#include "backend/devices.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"

namespace ingot::cli {
namespace {

class DevicesCommand final : public Command {
 public:
  std::vector<Argument> arguments() override { return {{"--json", &json_, "Print one JSON object"}}; }

  void run() override {
    const std::string chosen = choose_device("auto");
    Json devices = Json::array();
    std::string table;
    for (const auto& [name, usable, description] : list_devices()) {
      devices.push_back({{"name", name}, {"usable", usable}, {"description", description}});
      table += formatted("{:<10} {:<12} {}\n", name,
                         name == chosen ? "default"
                         : usable       ? ""
                                        : "unavailable",
                         description);
    }
    print(json_ ? json_text({{"default", chosen}, {"devices", devices}}) + "\n" : table);
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<DevicesCommand>(); }

}  // namespace ingot::cli
