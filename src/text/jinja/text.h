// Python's operations on strings, over UTF-8 whose bytes keep their marks. A byte that is not UTF-8 is one character.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "text/marked_text.h"

namespace ingot::jinja {

constexpr size_t kNowhere = std::string_view::npos;

struct Character {
  char32_t code = 0;
  std::string_view bytes;
};

Character first_character(std::string_view text);
Character last_character(std::string_view text);
size_t count_characters(std::string_view text);
// The byte at which a character begins; the text's size for one past its end.
size_t offset_of_character(std::string_view text, size_t index);
std::string utf8(char32_t code);

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
bool is_printable(char32_t code);

// In time linear in the text.
size_t find_text(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last_text(std::string_view text, std::string_view part);

enum class Ends { kLeft, kRight, kBoth };
// Without `characters`, strips white space.
std::string_view stripped(std::string_view text, Ends ends, std::optional<std::string_view> characters = {});

void append(MarkedText& out, std::string_view text, bool untrusted = false);
void append(MarkedText& out, const MarkedText& source);
// `part` is a view of `source.text`.
void append_part(MarkedText& out, const MarkedText& source, std::string_view part);
MarkedText part_of(const MarkedText& source, std::string_view part);

// What takes a character's place takes its mark too.
using Translation = std::function<void(Character character, std::string& out)>;
void append_translated(MarkedText& out, const MarkedText& source, const Translation& translate);

// kTitle begins a word after any uncased character, as Python does; kWords only after a space or bracket, as Jinja
// does.
enum class Case { kLower, kUpper, kCapitalized, kTitle, kWords };
MarkedText in_case(const MarkedText& source, Case wanted);

}  // namespace ingot::jinja
