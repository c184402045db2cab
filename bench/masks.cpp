// Checks and times constrained decoding on JSON Schemas: masks MODEL FILE.json...
//
// Each file is in MaskBench's layout: {"schema": ..., "tests": [{"valid": true, "data": ...}]}.
#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/json.h"
#include "base/stopwatch.h"
#include "checkpoint/checkpoint.h"
#include "text/grammar/constraint.h"

namespace ingot {
namespace {

// As Python's json.dumps spaces it.
std::string spaced(const Json& value) {
  if (!value.is_structured()) return json_text(value);
  std::vector<std::string> parts;
  for (const auto& [key, part] : value.items())
    parts.push_back((value.is_object() ? json_text(key) + ": " : "") + spaced(part));
  return value.is_object() ? "{" + joined(parts) + "}" : "[" + joined(parts) + "]";
}

class Bench {
 public:
  explicit Bench(const Tokenizer& tokenizer) : tokenizer_(tokenizer), trie_(std::make_shared<TokenTrie>(tokenizer)) {}

  std::string verdict(const Json& file) {
    const Stopwatch clock;
    const Grammar grammar = Grammar::from_json_schema(file["schema"]);
    const Constraint first(grammar, trie_);
    compiles_.push_back(clock.seconds());
    std::string result = "passed";
    for (const Json& test : file.value("tests", Json::array())) {
      const bool accepted = accepts(Constraint(grammar, trie_), spaced(test["data"]));
      if (accepted && test["valid"] == false) return "accepted an invalid instance";
      if (!accepted && test["valid"] == true) result = "rejected a valid instance";
    }
    return result;
  }

  void report() {
    for (auto [name, times] : {std::pair("mask", &masks_), {"compile", &compiles_}}) {
      std::ranges::sort(*times);
      const auto microseconds = [&](double share) { return 1e6 * times->at(share * (times->size() - 1)); };
      std::printf("%s: median %.0f us, 99th percentile %.0f us, longest %.0f us, of %zu\n", name, microseconds(0.5),
                  microseconds(0.99), microseconds(1), times->size());
    }
  }

 private:
  bool accepts(Constraint constraint, const std::string& text) {
    std::vector<Token> tokens = tokenizer_.encode(text, {.add_special = false, .parse_special = false});
    tokens.push_back(tokenizer_.end_tokens()[0]);
    for (const Token token : tokens) {
      const Stopwatch clock;
      if ((constraint.allowed()[token / 64] >> (token % 64) & 1) == 0) return false;
      constraint.accept(token);
      masks_.push_back(clock.seconds());
    }
    return true;
  }

  Tokenizer tokenizer_;
  std::shared_ptr<const TokenTrie> trie_;
  std::vector<double> masks_, compiles_;
};

}  // namespace
}  // namespace ingot

int main(int argc, char** argv) {
  using namespace ingot;
  if (argc < 3) return std::fputs("usage: masks MODEL FILE.json...\n", stderr), 2;
  Bench bench(Tokenizer(open_checkpoint(argv[1], Checkpoint::Parts::kNoWeights)));
  std::map<std::string, int> counts;
  for (const char* path : std::span(argv + 2, argc - 2)) {
    std::string verdict = "refused", cause;
    try {
      verdict = bench.verdict(read_json_file(path));
    } catch (const Error& error) {
      cause = error.what();
    }
    if (verdict != "passed") std::printf("%s: %s %s\n", path, verdict.c_str(), cause.c_str());
    ++counts[verdict];
  }
  for (const auto& [verdict, count] : counts) std::printf("%d %s\n", count, verdict.c_str());
  bench.report();
}
