// UTF-8's edges. The expected replacements are those of Python's bytes.decode(errors="replace").
#include "text/utf8.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

TEST(Utf8, WritesAndReadsTheEndsOfEachLength) {
  const std::pair<char32_t, std::string> cases[] = {
      {0x7F, "\x7F"},     {0x80, "\u0080"},        {0x7FF, "\u07FF"},       {0x800, "\u0800"},
      {0xFFFF, "\uFFFF"}, {0x10000, "\U00010000"}, {0x10FFFF, "\U0010FFFF"}};
  for (const auto& [character, bytes] : cases) {
    std::string written;
    append_utf8(written, character);
    EXPECT_EQ(written, bytes);
    EXPECT_EQ(valid_utf8_length(bytes), bytes.size());
    size_t offset = 0;
    EXPECT_EQ(read_utf8(bytes, offset), character);
    EXPECT_EQ(read_utf8_backwards(bytes, offset), character);
    EXPECT_EQ(offset, 0);
  }
}

TEST(Utf8, RefusesOverlongFormsSurrogatesAndStumps) {
  for (const std::string bad : {"\x80", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF0\x8F\xBF\xBF",
                                "\xF4\x90\x80\x80", "\xF5\x80\x80\x80", "\xE2\x82", "\xE2\x82z"}) {
    EXPECT_EQ(valid_utf8_length("é" + bad), 2);
  }
}

TEST(Utf8, ReplacesEachBadSequenceOnceAndKeepsAnUnfinishedOne) {
  std::string bytes = "x\xF1\x80\x80\xE1\x80\xC2y\x80\xED\xA0z\xF0\x9F";
  EXPECT_EQ(take_utf8(bytes), "x\uFFFD\uFFFD\uFFFDy\uFFFD\uFFFD\uFFFDz");
  EXPECT_EQ(bytes, "\xF0\x9F");
}

}  // namespace
}  // namespace ingot
