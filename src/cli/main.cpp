// The `ingot` program.
#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace ingot::cli;
  std::vector<NamedCommand> commands;
  // Running a model.

  // Text.

  // The model cache.

  return run_command_line(commands, argc, argv);
}
