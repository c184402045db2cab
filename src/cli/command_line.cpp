#include "cli/command_line.h"

#include <cstdio>
#include <new>
#include <type_traits>

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"

namespace ingot::cli {
namespace {

// CLI11 splits a value such as "[a,b]", and gives "" and "{}" meanings of its own. Users' text must stay as it is, so
// such a value gains this ending, which no real argument can hold, until it is stored.
constexpr char kGuard = '\0';

std::vector<std::string> guarded_in_reverse(int argc, char** argv) {
  std::vector<std::string> words;
  for (int index = argc - 1; index > 0; --index) {
    std::string& word = words.emplace_back(argv[index]);
    if (word.empty() || word.ends_with(']') || word.ends_with('}') || word.ends_with('%') || word.ends_with('='))
      word += kGuard;
  }
  return words;
}

bool store(const std::string& word, std::string& target) {
  target = word;
  return true;
}

template <typename Number>
  requires std::is_arithmetic_v<Number>
bool store(const std::string& word, Number& target) {
  const std::optional<Number> number = parse_number<Number>(word);
  if (number) target = *number;
  return number.has_value();
}

bool store(const std::string& word, std::vector<std::string>& target) { return store(word, target.emplace_back()); }

template <typename Value>
bool store(const std::string& word, std::optional<Value>& target) {
  return store(word, target.emplace());
}

CLI::Option* declare(CLI::App& app, const Argument& argument, bool* target) {
  return app.add_flag(argument.name, *target, argument.help);
}

template <typename Value>
CLI::Option* declare(CLI::App& app, const Argument& argument, Value* target) {
  const auto store_all = [target, name = argument.name](const CLI::results_t& words) {
    for (std::string word : words) {
      std::erase(word, kGuard);
      if (!store(word, *target))
        throw CLI::ValidationError(name, formatted("'{}' is not a number that it can take", word));
    }
    return true;
  };
  CLI::Option* option = app.add_option(argument.name, store_all, argument.help)->type_name("VALUE");
  if constexpr (std::is_same_v<Value, std::vector<std::string>>) {
    // A repeated option takes one value each time, so that it does not swallow the positional after it.
    if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
    option->take_all();
  } else if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
    option->default_str(formatted("{}", *target));
  }
  return option;
}

}  // namespace

int run_command_line(std::span<const NamedCommand> commands, int argc, char** argv) {
  CLI::App app("Ingot runs language models on a CPU or a GPU.", "ingot");
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);
  for (const NamedCommand& named : commands) {
    CLI::App* subcommand = app.add_subcommand(named.name, named.help);
    for (const Argument& argument : named.command->arguments()) {
      std::visit([&](auto* target) { declare(*subcommand, argument, target)->required(argument.required); },
                 argument.target);
    }
    subcommand->callback([&named] { named.command->run(); });
  }
  try {
    app.parse(guarded_in_reverse(argc, argv));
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
