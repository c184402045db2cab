// Byte-pair encoding, with a heap of candidate merges: a word of n characters takes n log n steps.
#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <utility>

#include "text/tokenizer/model.h"
#include "text/tokenizer/pair_map.h"
#include "text/tokenizer/whole_words.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

constexpr Token kNoToken = -1;
constexpr int64_t kNoSymbol = -1;

// A stretch of the word, in a linked list. One that its left neighbour has absorbed has no next.
struct Symbol {
  size_t begin;
  size_t end;
  int64_t previous;
  int64_t next;
  Token token;
};

struct Candidate {
  double score;
  int64_t left;
  size_t end;  // of the right symbol, which shows whether the pair still stands
  Token result;

  // The highest score first, and then the leftmost.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : left > other.left;
  }
};

class Bpe final : public Model {
 public:
  Bpe(const Vocabulary& vocabulary, BpeOptions options)
      : vocabulary_(vocabulary),
        options_(std::move(options)),
        unknown_(vocabulary, options_.unknown),
        ranks_(options_.merges.size()),
        whole_words_(vocabulary) {
    for (int32_t rank = 0; const BpeOptions::Merge& merge : options_.merges) {
      if (vocabulary.is_ordinary(merge.result)) ranks_.set(merge.left, merge.right, rank);
      ++rank;
    }
    for (char32_t character = 0; character < first_characters_.size(); ++character) {
      std::string spelling;
      append_utf8(spelling, character);
      first_characters_[character] = find(spelling);
    }
    if (unknown_.is_dropped()) return;
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view spelling = vocabulary.spelling(token);
      for (size_t i = 1; i < spelling.size(); ++i) joined_bytes_[byte_pair(spelling, i)] = true;
    }
  }

  void encode(std::string_view word, std::vector<Token>& out) const override {
    if (const Token whole = options_.whole_words ? find(word) : kNoToken; whole != kNoToken)
      return out.push_back(whole);
    // SentencePiece's "word" is the whole text. No merge crosses a place whose two bytes meet in no token, so cutting
    // there changes nothing, and leaves parts that are short and often one token. But merges do cross dropped
    // characters.
    const size_t word_start = out.size();
    size_t begin = 0;
    for (size_t i = 1; i < word.size() && !unknown_.is_dropped(); ++i) {
      if (is_utf8_continuation(word[i]) || joined_bytes_[byte_pair(word, i)]) continue;
      encode_part(word.substr(begin, i - begin), word_start, out);
      begin = i;
    }
    encode_part(word.substr(begin), word_start, out);
  }

 private:
  static size_t byte_pair(std::string_view text, size_t second) {
    return (text[second - 1] & 0xFF) << 8 | (text[second] & 0xFF);
  }

  Token find(std::string_view spelling) const {
    const std::optional<Token> token = vocabulary_.find(spelling);
    return token && vocabulary_.is_ordinary(*token) ? *token : kNoToken;
  }

  void encode_part(std::string_view text, size_t word_start, std::vector<Token>& out) const {
    whole_words_.append(text, out, [&] { return merge_part(text, word_start, out); });
  }

  Token merge_part(std::string_view text, size_t word_start, std::vector<Token>& out) const {
    std::vector<Symbol> symbols = characters_of(text);
    if (symbols.empty()) return kNoToken;
    merge(text, symbols);
    for (int64_t i = 0; i != kNoSymbol; i = symbols[i].next) {
      if (symbols[i].token != kNoToken) {
        out.push_back(symbols[i].token);
      } else {
        unknown_.append(text.substr(symbols[i].begin, symbols[i].end - symbols[i].begin), word_start, out);
      }
    }
    return symbols[0].token;
  }

  std::vector<Symbol> characters_of(std::string_view text) const {
    std::vector<Symbol> symbols;
    symbols.reserve(text.size());
    for (size_t end = 0; end < text.size();) {
      const size_t begin = end;
      const char32_t character = read_utf8(text, end);
      const Token token =
          character < first_characters_.size() ? first_characters_[character] : find(text.substr(begin, end - begin));
      if (token == kNoToken && unknown_.is_dropped()) continue;
      const int64_t index = std::ssize(symbols);
      symbols.push_back({.begin = begin, .end = end, .previous = index - 1, .next = index + 1, .token = token});
    }
    if (!symbols.empty()) symbols.back().next = kNoSymbol;
    return symbols;
  }

  std::optional<Candidate> candidate(std::string_view text, const std::vector<Symbol>& symbols, int64_t index) const {
    if (index == kNoSymbol || symbols[index].next == kNoSymbol) return std::nullopt;
    const Symbol& left = symbols[index];
    const Symbol& right = symbols[left.next];
    if (options_.by_score) {
      const Token result = find(text.substr(left.begin, right.end - left.begin));
      if (result == kNoToken) return std::nullopt;
      return Candidate{.score = vocabulary_.score(result), .left = index, .end = right.end, .result = result};
    }
    if (left.token == kNoToken || right.token == kNoToken) return std::nullopt;
    const int32_t rank = ranks_.find(left.token, right.token);
    if (rank == PairMap::kAbsent) return std::nullopt;
    return Candidate{.score = -1.0 * rank, .left = index, .end = right.end, .result = options_.merges[rank].result};
  }

  void merge(std::string_view text, std::vector<Symbol>& symbols) const {
    std::vector<Candidate> heap;
    heap.reserve(symbols.size());
    const auto consider = [&](int64_t index) {
      if (const std::optional<Candidate> found = candidate(text, symbols, index)) {
        heap.push_back(*found);
        std::push_heap(heap.begin(), heap.end());
      }
    };
    for (int64_t index = 0; index < std::ssize(symbols); ++index) consider(index);
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end());
      const Candidate best = heap.back();
      heap.pop_back();
      Symbol& left = symbols[best.left];
      if (left.next == kNoSymbol || symbols[left.next].end != best.end) continue;
      left.token = best.result;
      left.end = best.end;
      left.next = std::exchange(symbols[left.next].next, kNoSymbol);
      if (left.next != kNoSymbol) symbols[left.next].previous = best.left;
      consider(left.previous);
      consider(best.left);
    }
  }

  const Vocabulary& vocabulary_;
  BpeOptions options_;
  UnknownText unknown_;
  PairMap ranks_;
  std::array<Token, 0x180> first_characters_;  // enough for GPT-2's alphabet
  std::bitset<1 << 16> joined_bytes_;          // the pairs of bytes that are neighbours in some token
  WholeWords whole_words_;
};

}  // namespace

bool add_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right, BpeOptions& options) {
  const std::optional<Token> first = vocabulary.find(left);
  const std::optional<Token> second = vocabulary.find(right);
  const std::optional<Token> result = vocabulary.find(std::string(left).append(right));
  if (!first || !second || !result) return false;
  options.merges.push_back({.left = *first, .right = *second, .result = *result});
  return true;
}

bool add_merge(const Vocabulary& vocabulary, std::string_view pair, BpeOptions& options) {
  const size_t space = pair.find(' ', 1);
  return space != std::string_view::npos &&
         add_merge(vocabulary, pair.substr(0, space), pair.substr(space + 1), options);
}

std::unique_ptr<Model> make_model(const Vocabulary& vocabulary, BpeOptions options) {
  return std::make_unique<Bpe>(vocabulary, std::move(options));
}

}  // namespace ingot::tokenizer
