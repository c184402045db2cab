#include "text/stop_strings.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

void expect_at_every_split(std::string_view text, const std::vector<std::string>& stops, std::string_view expected) {
  for (size_t size = 1; size <= text.size(); ++size) {
    StopStrings matcher(stops);
    std::string passed;
    for (size_t at = 0; at < text.size(); at += size) passed += matcher.push(text.substr(at, size));
    EXPECT_EQ(passed + matcher.finish(), expected) << "in pieces of " << size;
    EXPECT_EQ(matcher.found().has_value(), expected != text);
  }
}

TEST(StopStrings, AStopMayCrossPieces) { expect_at_every_split("alpha beta gamma", {"ta gam"}, "alpha be"); }
TEST(StopStrings, TheStopThatEndsFirstWins) { expect_at_every_split("xabcd", {"abcd", "bc"}, "xa"); }
TEST(StopStrings, AFalseStartIsPassedOn) { expect_at_every_split("aaab aa", {"aac"}, "aaab aa"); }

}  // namespace
}  // namespace ingot
