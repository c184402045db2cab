// The Unigram model: Viterbi's search for the best division of a word.
#include <algorithm>
#include <cstdint>

#include "text/tokenizer/model.h"
#include "text/tokenizer/trie.h"
#include "text/tokenizer/whole_words.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

constexpr double kUnknownPenalty = 10;  // below the lowest score
constexpr Token kUnknownCharacter = -1;

// The last token of the best division of the text up to some offset.
struct Step {
  double total = 0;
  uint32_t length = 0;  // 0 until the offset has been reached
  Token token = kUnknownCharacter;
};

class Unigram final : public Model {
 public:
  Unigram(const Vocabulary& vocabulary, const UnigramOptions& options)
      : vocabulary_(vocabulary),
        single_precision_(options.single_precision),
        unknown_(vocabulary, options.unknown),
        tokens_(vocabulary.size()) {
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (!vocabulary.is_ordinary(token)) continue;
      tokens_.set(vocabulary.spelling(token), token);
      unknown_score_ = std::min(unknown_score_, rounded(vocabulary.score(token) - kUnknownPenalty));
    }
  }

  void encode(std::string_view word, std::vector<Token>& out) const override {
    whole_words_.append(word, out, [&] { return divide(word, out); });
  }

 private:
  Token divide(std::string_view word, std::vector<Token>& out) const {
    const std::vector<Step> steps = search(word);
    std::vector<size_t> ends;
    ends.reserve(word.size());
    for (size_t end = word.size(); end > 0; end -= steps[end].length) ends.push_back(end);
    const size_t word_start = out.size();
    const Token first = steps[ends.back()].token;
    for (; !ends.empty(); ends.pop_back()) {
      const Step& step = steps[ends.back()];
      if (step.token != kUnknownCharacter) {
        out.push_back(step.token);
      } else {
        unknown_.append(word.substr(ends.back() - step.length, step.length), word_start, out);
      }
    }
    return first;
  }

  double rounded(double total) const { return single_precision_ ? static_cast<float>(total) : total; }

  std::vector<Step> search(std::string_view word) const {
    std::vector<Step> steps(word.size() + 1);
    for (size_t begin = 0; begin < word.size(); begin += utf8_length(word[begin])) {
      const auto offer = [&](size_t length, Token token, double total) {
        Step& best = steps[begin + length];
        if (best.length == 0 || total > best.total) best = {rounded(total), static_cast<uint32_t>(length), token};
      };
      const size_t character = utf8_length(word[begin]);
      bool known = false;
      tokens_.for_each_prefix(word.substr(begin), [&](Trie::Prefix prefix) {
        offer(prefix.length, prefix.value, steps[begin].total + vocabulary_.score(prefix.value));
        known |= prefix.length == character;
      });
      if (!known) offer(character, kUnknownCharacter, rounded(steps[begin].total + unknown_score_));
    }
    return steps;
  }

  const Vocabulary& vocabulary_;
  bool single_precision_;
  UnknownText unknown_;
  Trie tokens_;
  WholeWords whole_words_{vocabulary_};
  double unknown_score_ = -kUnknownPenalty;
};

}  // namespace

std::unique_ptr<Model> make_model(const Vocabulary& vocabulary, const UnigramOptions& options) {
  return std::make_unique<Unigram>(vocabulary, options);
}

}  // namespace ingot::tokenizer
