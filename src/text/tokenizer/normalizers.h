// Steps that rewrite text before it is split into words.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/fragment.h"
#include "text/tokenizer/regex.h"
#include "text/unicode.h"

namespace ingot::tokenizer {

using Normalizer = std::function<std::string(Fragment)>;

std::string normalized(std::span<const Normalizer> steps, Fragment fragment);

// `from` is not empty.
std::string replaced(std::string_view text, std::string_view from, std::string_view to);

Normalizer normal_form(NormalForm form);
Normalizer lowercase();
Normalizer replace(std::string from, std::string to);
Normalizer replace(Regex from, std::string to);
Normalizer strip_white_space(bool left, bool right);
// Empty text stays empty.
Normalizer prepend(std::string prefix, bool only_at_input_start = false);

struct BertOptions {
  bool clean_text = true;
  bool isolate_chinese = true;
  bool strip_accents = true;
  bool lowercase = true;
};
Normalizer bert_normalizer(BertOptions options);

// What SentencePiece does to spaces, once its character map has run.
struct SpaceOptions {
  bool collapse = false;  // and remove those at either end
  bool add_prefix = true;
  bool prefix_only_at_input_start = false;  // and not after each control token too
};
Normalizer mark_spaces(SpaceOptions options);

}  // namespace ingot::tokenizer
