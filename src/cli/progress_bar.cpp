#include "cli/progress_bar.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/format.h"
#include "cli/command_line.h"

namespace ingot::cli {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

class Bar {
 public:
  ~Bar() { end_line(); }

  void update(const Progress& progress) {
    const auto now = Clock::now();
    if (progress.task != task_ || progress.done < first_done_) {
      end_line();
      task_ = progress.task;
      first_done_ = progress.done;
      start_ = now;
      next_showing_ = now + 300ms;
      shown_ = false;
    }
    const bool ended = progress.done >= progress.total;
    if (ended ? shown_ : now >= next_showing_) {
      show(progress, std::chrono::duration<double>(now - start_).count());
      next_showing_ = now + (on_terminal_ ? 100ms : 10s);
      shown_ = true;
    }
    if (!ended) return;
    end_line();
    task_.clear();
  }

 private:
  std::string figures(const Progress& progress, double seconds) const {
    if (progress.unit == Progress::Unit::kItems) return formatted("{} of {}", progress.done, progress.total);
    const double rate = (progress.done - first_done_) / seconds;
    std::string text = formatted("{} of {}, {}/s", formatted_bytes(progress.done), formatted_bytes(progress.total),
                                 formatted_bytes(static_cast<int64_t>(rate)));
    if (rate <= 0 || progress.done >= progress.total) return text;
    const auto left = static_cast<int64_t>((progress.total - progress.done) / rate);
    return formatted("{}, {}:{:02} left", text, left / 60, left % 60);
  }

  void show(const Progress& progress, double seconds) {
    const std::string numbers = figures(progress, seconds);
    if (!on_terminal_) return tell(formatted("{}: {}", task_, numbers));
    // A line that wrapped could not be redrawn, so the bar gives way first and then the task's name.
    constexpr int kFiguresWidth = 42;
    const int columns = terminal_columns() - 1;
    const int width = std::clamp<int>(columns - kFiguresWidth - std::ssize(task_), 0, 30);
    const double share = progress.done >= progress.total ? 1 : static_cast<double>(progress.done) / progress.total;
    std::string bar;
    for (int i = 0; i < width; ++i) bar += i < share * width ? "█" : "░";
    const std::string name = task_.substr(0, std::max<int>(0, columns - std::ssize(numbers) - 2));
    std::fprintf(stderr, "\r%s %s %.*s\x1B[K", name.c_str(), bar.c_str(), columns, numbers.c_str());
    line_open_ = true;
  }

  void end_line() {
    if (std::exchange(line_open_, false)) std::fputs("\r\x1B[K", stderr);
  }

  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  std::string task_;
  int64_t first_done_ = 0;  // a resumed download does not begin at 0
  Clock::time_point start_;
  Clock::time_point next_showing_;
  bool shown_ = false;
  bool line_open_ = false;
};

}  // namespace

OnProgress progress_bar() {
  return [bar = std::make_shared<Bar>()](const Progress& progress) { bar->update(progress); };
}

}  // namespace ingot::cli
