// Cuts a stream of text at the first stop string, however the stream is split into pieces.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopBytes = 1024;

class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops = {});

  // Returns the text that is now known to come before any stop. What could still begin one is held back.
  std::string push(std::string_view text);
  // What was held back.
  std::string finish();

  // The stop that was completed first, if any. Nothing is passed on after it.
  const std::optional<std::string>& found() const { return found_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::optional<std::string> found_;
};

}  // namespace ingot
