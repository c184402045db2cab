#include "cli/terminal.h"

#include <atomic>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

namespace ingot::cli {
namespace {

std::atomic<bool> interrupted = false;

std::string without_ending(std::string line) {
  while (line.ends_with('\n') || line.ends_with('\r')) line.pop_back();
  return line;
}

// Nobody types this fast, so input that follows Enter so soon was pasted with it.
bool more_is_waiting() {
  constexpr int kMilliseconds = 10;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, kMilliseconds) > 0 && (input.revents & POLLIN) != 0;
}

unsigned char on_enter(EditLine* editor, int /*key*/) {
  // The newline is kept either way: to libedit, a line with no characters means the end of the input.
  const bool is_pasted = more_is_waiting();
  const LineInfoW* line = el_wline(editor);
  if (!is_pasted) el_cursor(editor, static_cast<int>(line->lastchar - line->cursor));
  el_insertstr(editor, "\n");
  return is_pasted ? CC_REFRESH : CC_NEWLINE;
}

unsigned char on_ctrl_c(EditLine* /*editor*/, int /*key*/) {
  interrupted = true;
  return CC_EOF;
}

}  // namespace

InterruptCatcher::InterruptCatcher() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  sigaction(SIGINT, &action, &previous_);
}

InterruptCatcher::~InterruptCatcher() { sigaction(SIGINT, &previous_, nullptr); }

bool InterruptCatcher::take() { return interrupted.exchange(false); }

bool is_interactive() { return isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0; }

LineReader::LineReader() {
  if (!is_interactive()) return;
  std::setlocale(LC_CTYPE, "C.UTF-8");  // models read UTF-8, and libedit drops what the locale cannot spell
  // The toolchain's ncurses looks only in its own folder, which a package leaves behind.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo", /*replace=*/0);
  editor_ = el_init("ingot", stdin, stderr, stderr);
  history_ = history_init();
  HistEvent event;
  history(history_, &event, H_SETSIZE, 1000);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_CLIENTDATA, static_cast<void*>(&prompt_));
  el_set(
      editor_, EL_PROMPT, +[](EditLine* editor) {
        void* prompt = nullptr;
        el_get(editor, EL_CLIENTDATA, &prompt);
        return *static_cast<const char**>(prompt);
      });
  el_set(editor_, EL_ADDFN, "send", "Send the message, unless more of it is being pasted", on_enter);
  for (const char* key : {"^J", "^M"}) el_set(editor_, EL_BIND, key, "send", nullptr);
  // While a line is edited, Ctrl-C is a key. As a signal it would be noticed only if it came during a read.
  el_set(editor_, EL_SETTY, "-d", "intr=", "-intr", nullptr);
  el_set(editor_, EL_ADDFN, "discard", "Discard the message", on_ctrl_c);
  el_set(editor_, EL_BIND, "^C", "discard", nullptr);
  // Ctrl or Alt with an arrow.
  for (const char* key : {"\\e[1;5D", "\\e[1;3D"}) el_set(editor_, EL_BIND, key, "ed-prev-word", nullptr);
  for (const char* key : {"\\e[1;5C", "\\e[1;3C"}) el_set(editor_, EL_BIND, key, "em-next-word", nullptr);
  el_set(editor_, EL_BIND, "^I", "ed-insert", nullptr);
}

LineReader::~LineReader() {
  if (editor_ == nullptr) return;
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineReader::read(const char* prompt) {
  if (editor_ == nullptr) {
    std::string line;
    if (!std::getline(std::cin, line)) return std::nullopt;
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    return without_ending(line.substr(line.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  }
  prompt_ = prompt;
  int count = 0;
  const InterruptCatcher catcher;
  el_set(editor_, EL_PREP_TERM, 1);  // or the prompt would show first
  const char* text = el_gets(editor_, &count);
  std::fputc('\n', stderr);
  if (InterruptCatcher::take() && text == nullptr) return "";
  if (text == nullptr) return std::nullopt;
  std::string line = without_ending(std::string(text, count));  // an earlier, longer line may follow it
  HistEvent event;
  if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace ingot::cli
