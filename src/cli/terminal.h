// Reading a user's lines, with editing and history on a terminal, and hearing Ctrl-C.
#pragma once

#include <csignal>
#include <optional>
#include <string>

struct editline;
struct history;

namespace ingot::cli {

// While one exists, Ctrl-C is noted, and does not end the program.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  // Whether there has been one since the last call.
  static bool take();

 private:
  struct sigaction previous_{};
};

// Whether a person is typing standard input, and reading the result.
bool is_interactive();

class LineReader {
 public:
  LineReader();
  LineReader(const LineReader&) = delete;
  ~LineReader();

  // Without its line ending. Text that is pasted at once is one line, however many it holds. Ctrl-C gives an empty
  // line, and the end of the input gives nothing.
  std::optional<std::string> read(const char* prompt);

 private:
  editline* editor_ = nullptr;  // null unless interactive
  struct history* history_ = nullptr;
  const char* prompt_ = "";
};

}  // namespace ingot::cli
