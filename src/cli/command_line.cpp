#include "cli/command_line.h"

#include <cstdio>
#include <new>
#include <type_traits>

#include <CLI/CLI.hpp>

#include "base/error.h"

namespace ingot::cli {
namespace {

void declare(CLI::App& app, const Argument& argument) {
  const auto add = [&]<typename Value>(Value* target) {
    if constexpr (std::is_same_v<Value, bool>) return app.add_flag(argument.name, *target, argument.help);
    CLI::Option* option = app.add_option(argument.name, *target, argument.help);
    if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
      // A repeated option takes one value each time, so that it does not swallow the positional after it.
      return option->allow_extra_args(option->get_positional());
    }
    return option->capture_default_str();
  };
  std::visit(add, argument.target)->required(argument.required);
}

}  // namespace

int run_command_line(std::span<const NamedCommand> commands, int argc, char** argv) {
  CLI::App app("Ingot runs language models on a CPU or a GPU.", "ingot");
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);
  for (const NamedCommand& named : commands) {
    CLI::App* subcommand = app.add_subcommand(named.name, named.help);
    for (const Argument& argument : named.command->arguments()) declare(*subcommand, argument);
    subcommand->callback([&named] { named.command->run(); });
  }
  try {
    app.parse(argc, argv);
    if (!app.get_subcommands().empty()) return 0;
    tell(app.help());
    return 2;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::bad_alloc&) {
    tell("ingot: out of memory");
  } catch (const std::exception& error) {
    tell(formatted("ingot: {}", error.what()));
  }
  return 1;
}

void print(std::string_view result) {
  if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() || std::fflush(stdout) != 0) {
    fail(Error::Kind::kSystem, "cannot write to standard output");
  }
}

void tell(std::string_view message) {
  std::fprintf(stderr, "%.*s\n", static_cast<int>(message.size()), message.data());
}

}  // namespace ingot::cli
