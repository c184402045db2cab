// Steps that split text into words, which the model then encodes one by one.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/tokenizer/fragment.h"
#include "text/tokenizer/regex.h"

namespace ingot::tokenizer {

// A step hands on each word in order. No word is empty, and its text lasts only for the call.
using OnWord = std::function<void(Fragment)>;
using PreTokenizer = std::function<void(Fragment, const OnWord&)>;

constexpr std::string_view kGpt2Words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kPunctuation = R"([\p{P}$+<=>^`|~])";  // with all of ASCII's

// What becomes of a delimiter.
enum class SplitBehavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

// The delimiters are the matches, or with `invert` what lies between them.
PreTokenizer split(Regex pattern, SplitBehavior behavior = SplitBehavior::kIsolated, bool invert = false);

// Drops white space, and isolates each punctuation mark.
PreTokenizer bert_words();

// Puts `prefix` before each word that does not begin with it.
PreTokenizer ensure_prefix(std::string prefix, bool only_at_input_start = false);

PreTokenizer replace_spaces(std::string replacement);

// Respells each word's bytes in GPT-2's alphabet.
PreTokenizer byte_level();

}  // namespace ingot::tokenizer
