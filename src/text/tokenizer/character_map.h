// SentencePiece's precompiled normaliser: a table of strings and their replacements, most often NFKC with additions.
#pragma once

#include <string_view>

#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/vocabulary.h"

namespace ingot::tokenizer {

// As SentencePiece applies the table: the longest match at each place. The user-defined tokens of `vocabulary` are
// kept.
Normalizer map_longest_matches(std::string_view table, const Vocabulary& vocabulary);

// As the `tokenizers` package does: a short grapheme as a whole, and otherwise each character by itself.
Normalizer map_graphemes(std::string_view table);

}  // namespace ingot::tokenizer
