#include "text/tokenizer/character_map.h"

#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/trie.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

// The table is a 32-bit byte count, that many bytes of a darts-clone double array, and then the replacements, each
// ended by a zero byte. A key's value is its replacement's offset.
class CharacterMap {
 public:
  enum class Choice { kShortest, kLongest };
  struct Match {
    size_t length = 0;
    std::string_view replacement;
  };

  explicit CharacterMap(std::string_view table) {
    uint32_t bytes = 0;
    if (table.size() >= sizeof bytes) std::memcpy(&bytes, table.data(), sizeof bytes);
    if (bytes < sizeof(uint32_t) || bytes > table.size() - sizeof bytes) {
      fail("the character map has {} bytes, which cannot hold its trie of {}", table.size(), bytes);
    }
    units_.resize(bytes / sizeof(uint32_t));
    std::memcpy(units_.data(), &table[sizeof bytes], units_.size() * sizeof(uint32_t));
    replacements_ = table.substr(sizeof bytes + bytes);
    within("the character map", [&] { require_utf8(replacements_); });
  }

  // The key that begins `text`. Its length is 0 if there is none.
  Match find(std::string_view text, Choice choice) const {
    Match match;
    size_t node = offset_of(units_[0]);
    for (size_t length = 1; length <= text.size(); ++length) {
      const uint32_t byte = text[length - 1] & 0xFF;
      node ^= byte;
      if (byte == 0 || node >= units_.size() || (units_[node] & (kIsLeaf | 0xFF)) != byte) break;
      const bool ends_key = (units_[node] & kHasLeaf) != 0;
      node ^= offset_of(units_[node]);
      if (!ends_key || (length < text.size() && is_utf8_continuation(text[length]))) continue;
      match = {.length = length, .replacement = replacement_at(node)};
      if (choice == Choice::kShortest) break;
    }
    return match;
  }

  // Appends what the start of `text` becomes, and returns how many bytes that used.
  size_t map_front(std::string_view text, Choice choice, std::string& out) const {
    const Match match = find(text, choice);
    const size_t length = match.length > 0 ? match.length : utf8_length(text[0]);
    out += match.length > 0 ? match.replacement : text.substr(0, length);
    return length;
  }

 private:
  static constexpr uint32_t kIsLeaf = 1U << 31;
  static constexpr uint32_t kHasLeaf = 1U << 8;

  static size_t offset_of(uint32_t unit) { return size_t{unit >> 10} << ((unit & 1U << 9) != 0 ? 8 : 0); }

  std::string_view replacement_at(size_t leaf) const {
    const size_t offset = leaf < units_.size() ? units_[leaf] & ~kIsLeaf : replacements_.size();
    if (offset >= replacements_.size() || is_utf8_continuation(replacements_[offset])) {
      fail("the tokenizer's character map is corrupt at entry {}", leaf);
    }
    return &replacements_[offset];
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Normalizer map_longest_matches(std::string_view table, const Vocabulary& vocabulary) {
  Trie kept;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.kind(token) == TokenKind::kUserDefined) kept.set(vocabulary.spelling(token), token);
  }
  return [map = CharacterMap(table), kept = std::move(kept)](Fragment fragment) {
    std::string out;
    for (std::string_view text = fragment.text; !text.empty();) {
      const size_t length = kept.longest_prefix(text).length;
      out += text.substr(0, length);
      text.remove_prefix(length > 0 ? length : map.map_front(text, CharacterMap::Choice::kLongest, out));
    }
    return out;
  };
}

Normalizer map_graphemes(std::string_view table) {
  return [map = CharacterMap(table)](Fragment fragment) {
    constexpr size_t kLongestWholeGrapheme = 5;
    constexpr auto kShortest = CharacterMap::Choice::kShortest;
    std::string out;
    for (std::string_view text = fragment.text; !text.empty();) {
      std::string_view grapheme = text.substr(0, grapheme_length(text));
      text.remove_prefix(grapheme.size());
      const auto whole =
          grapheme.size() <= kLongestWholeGrapheme ? map.find(grapheme, kShortest) : CharacterMap::Match();
      out += whole.replacement;
      while (whole.length == 0 && !grapheme.empty()) {
        grapheme.remove_prefix(map.map_front(grapheme.substr(0, utf8_length(grapheme[0])), kShortest, out));
      }
    }
    return out;
  };
}

}  // namespace ingot::tokenizer
