#include "text/stop_strings.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ingot {

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  require_between("the count of stop strings", stops_.size(), 0, kMaxStopStrings);
  for (const std::string& stop : stops_) require_between("a stop string's length", stop.size(), 1, kMaxStopBytes);
}

std::string StopStrings::push(std::string_view text) {
  if (found_) return "";
  held_ += text;
  std::pair<size_t, size_t> first = {std::string::npos, 0};  // the end and the start of the best match
  for (const std::string& stop : stops_) {
    const size_t start = held_.find(stop);
    if (start == std::string::npos || std::pair(start + stop.size(), start) >= first) continue;
    first = {start + stop.size(), start};
    found_ = stop;
  }
  if (found_) return std::exchange(held_, "").substr(0, first.second);

  size_t safe = 0;
  const auto could_begin = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(safe));
  };
  while (safe < held_.size() && std::ranges::none_of(stops_, could_begin)) ++safe;
  return std::exchange(held_, held_.substr(safe)).substr(0, safe);
}

std::string StopStrings::finish() { return std::exchange(held_, ""); }

}  // namespace ingot
