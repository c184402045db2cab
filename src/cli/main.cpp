// The `ingot` program.
#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace ingot::cli;
  std::vector<NamedCommand> commands;
  // Running a model.

  // Text.
  commands.push_back({"tokenize", "Print the token ids of a text", tokenize_command()});

  // The model cache.

  return run_command_line(commands, argc, argv);
}
