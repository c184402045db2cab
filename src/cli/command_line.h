// How a command declares its arguments. This keeps CLI11, which is slow to compile, in one file.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ingot::cli {

struct Argument {
  using Target = std::variant<bool*, int*, float*, std::string*, std::vector<std::string>*, std::optional<int>*,
                              std::optional<uint64_t>*, std::optional<float>*, std::optional<std::string>*>;

  std::string name;  // "MODEL" is positional; "-p,--prompt" is an option, and a flag if its target is a bool
  Target target;     // its present value is the default
  std::string help;
  bool required = false;
};

class Command {
 public:
  virtual ~Command() = default;
  // Their targets are members of this object.
  virtual std::vector<Argument> arguments() = 0;
  virtual void run() = 0;
};

struct NamedCommand {
  std::string name;
  std::string help;
  std::unique_ptr<Command> command;
};

// Runs the command that `argv` names, and returns the exit code: 2 for a usage error, 1 for any other.
int run_command_line(std::span<const NamedCommand> commands, int argc, char** argv);

// Results go to standard output, and messages, with a newline, to standard error.
void print(std::string_view result);
void tell(std::string_view message);

}  // namespace ingot::cli
