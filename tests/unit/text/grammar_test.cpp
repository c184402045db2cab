#include "text/grammar/grammar.h"

#include <cstdlib>
#include <filesystem>
#include <regex>

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "text/grammar/automaton.h"
#include "text/grammar/constraint.h"

namespace ingot {
namespace {

using grammar::Automaton;

grammar::State after(Automaton& automaton, std::string_view text) {
  grammar::State state = automaton.start();
  for (const char byte : text) state = automaton.next(state, byte);
  return state;
}

bool accepts(Automaton& automaton, std::string_view text) { return automaton.can_end(after(automaton, text)); }

bool accepts(const Grammar& grammar, std::string_view text) {
  Automaton automaton(*grammar.form());
  return accepts(automaton, text);
}

Grammar schema(std::string_view text) { return Grammar::from_json_schema(parse_json(text, "the test")); }

std::string refusal(const std::function<Grammar()>& make) {
  try {
    const Automaton automaton(*make().form());
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::filesystem::path truth() {
  const char* folder = std::getenv("INGOT_TRUTH");
  return folder != nullptr ? folder : "../shared/truth";
}

TEST(Grammar, NoInvalidInstanceOfTheSchemaSuiteIsAccepted) {
  if (!exists(truth() / "schemas")) GTEST_SKIP() << "no public test data (INGOT_TRUTH)";
  int accepted = 0, rejected = 0, refused = 0;
  for (const auto& file : std::filesystem::directory_iterator(truth() / "schemas" / "draft2020-12")) {
    if (file.path().extension() != ".json") continue;
    for (const Json& group : read_json_file(file)) {
      const auto make = [&] { return Grammar::from_json_schema(group["schema"]); };
      if (!refusal(make).empty()) {
        ++refused;
        continue;
      }
      for (const Json& test : group["tests"]) {
        const bool passes = accepts(make(), json_text(test["data"]));
        EXPECT_TRUE(test["valid"] == true || !passes) << file << group["description"] << test["description"];
        if (test["valid"] == true) ++(passes ? accepted : rejected);
      }
    }
  }
  std::printf("valid instances: %d accepted, %d not; %d schemas refused\n", accepted, rejected, refused);
  EXPECT_GT(accepted, 8 * rejected);
}

TEST(Grammar, NumberBoundsAgreeWithArithmetic) {
  for (const double low : {-12.5, -3.0, 0.0, 0.07, 9.0, 100.0}) {
    const Json bounds = {{"exclusiveMinimum", low}, {"maximum", low + 12.5}, {"multipleOf", 0.25}};
    Automaton automaton(*Grammar::from_json_schema(bounds).form());
    for (int eighths = -200; eighths < 1000; ++eighths) {
      const double x = eighths / 8.0;
      for (const std::string& text : {formatted("{}", x), formatted("{:.4f}", x)}) {
        EXPECT_EQ(accepts(automaton, text), x > low && x <= low + 12.5 && eighths % 2 == 0) << text << " in " << bounds;
      }
    }
  }
}

TEST(Grammar, PatternsAgreeWithTheStandardLibrary) {
  for (const char* pattern :
       {"a+b?$", "^(ab|c){2,3}$", "(^a|b$)", "^(?!.*bb)(?=.*c)[^b]", "(?!^a)[a-b]{2}c", R"(\w\W)"}) {
    Automaton automaton(*Grammar::from_json_schema({{"pattern", pattern}}).form());
    const std::regex expected(pattern);
    std::vector<std::string> texts = {""};
    for (size_t i = 0; i < 1400; ++i) {
      const std::string text = texts[i];
      EXPECT_EQ(accepts(automaton, json_text(text)), std::regex_search(text, expected)) << pattern << " on " << text;
      for (const char next : {'a', 'b', 'c', '"'}) texts.push_back(text + next);
    }
  }
}

TEST(Grammar, APrefixThatCannotBeCompletedIsDead) {
  Automaton lengths(*schema(R"({"pattern": "^a*bcd$", "maxLength": 5})").form());
  EXPECT_NE(after(lengths, "\"aa"), Automaton::kDead);
  EXPECT_EQ(after(lengths, "\"aaa"), Automaton::kDead);
  Automaton numbers(*schema(R"({"type": "integer", "minimum": 30, "maximum": 45})").form());
  EXPECT_EQ(after(numbers, "2"), Automaton::kDead);
}

TEST(Grammar, LengthsCountCharacters) {
  const Grammar two = schema(R"({"minLength": 2, "maxLength": 2})");
  EXPECT_TRUE(accepts(two, "\"🦙\\n\""));
  EXPECT_FALSE(accepts(two, "\"é\""));
  EXPECT_FALSE(accepts(two, "\"a\xC3\""));
}

TEST(Grammar, GbnfMayRecurse) {
  const Grammar sums =
      Grammar::from_gbnf("root ::= term ( \"+\" term )*  # a comment\r\nterm ::= [0-9]{1,2}\n | \"(\" root \")\"");
  EXPECT_TRUE(accepts(sums, "1+(22+(3))"));
  for (const char* text : {"1+(2", "123", ""}) EXPECT_FALSE(accepts(sums, text)) << text;
}

TEST(Grammar, WhatCannotBeEnforcedIsRefusedWithThePlace) {
  const auto expect = [](const std::function<Grammar()>& make, std::string_view cause) {
    EXPECT_NE(refusal(make).find(cause), std::string::npos) << refusal(make);
  };
  expect([] { return schema(R"({"properties": {"a": {"pattern": "("}}})"); }, "#/properties/a");
  expect([] { return schema(R"({"items": {"uniqueItems": true}})"); }, "#/items: uniqueItems");
  expect([] { return schema(R"({"$ref": "other.json"})"); }, "never fetched");
  expect([] { return schema(R"({"maxLength": "3"})"); }, "maxLength cannot be");
  expect([] { return Grammar::from_regex(R"((a)\1)"); }, "\\1");
  expect([] { return Grammar::from_regex(std::string(5000, '(')); }, "nested");
  expect([] { return Grammar::from_gbnf("root ::= root \"a\" | \"b\""); }, "'root' can begin with itself");
  expect([] { return Grammar::from_gbnf("root ::= other"); }, "no rule 'other'");
  expect([] { return Grammar::from_gbnf("root ::= \"a\"\nb ::= [z-a]"); }, "line 2");
}

TEST(Constraint, AMaskAllowsExactlyTheTokensThatKeepTheTextAlive) {
  const std::filesystem::path path = truth() / "tokenizers" / "ggml-vocab-gpt-2.gguf";
  if (!exists(path)) GTEST_SKIP() << "no public test data (INGOT_TRUTH)";
  const Tokenizer tokenizer(open_checkpoint(path, Checkpoint::Parts::kNoWeights));
  const Grammar grammar =
      schema(R"({"properties": {"name": {"type": "string", "maxLength": 12}}, "required": ["name"]})");
  Constraint constraint(grammar, std::make_shared<TokenTrie>(tokenizer));
  Automaton automaton(*grammar.form());
  std::string text;
  std::vector<Token> tokens = tokenizer.encode(R"({"name": "a b 🦙 c", "x": "y"})", {.add_special = false});
  tokens.push_back(tokenizer.end_tokens()[0]);
  for (const Token next : tokens) {
    std::vector<float> logits(tokenizer.size() + 70);
    constraint.mask(logits);
    const grammar::State state = after(automaton, text);
    for (Token token = 0; token < logits.size(); ++token) {
      grammar::State end = token < tokenizer.size() ? state : Automaton::kDead;
      for (const char byte : tokenizer.token_bytes(token)) end = automaton.next(end, byte);
      const bool is_allowed = tokenizer.is_control(token) ? automaton.can_end(state) : end != Automaton::kDead;
      ASSERT_EQ(logits[token] == 0, is_allowed) << text << " then " << token;
    }
    constraint.accept(next);
    text += tokenizer.token_bytes(next);
  }
}

TEST(Schema, ADependencyMayHaveTheNameOfAKeyword) {
  const auto compile = [](const char* text) { Grammar::from_json_schema(parse_json(text, "a schema")); };
  EXPECT_NO_THROW(compile(R"({"dependencies": {"default": {"required": ["b"]}}})"));
  EXPECT_THROW(compile(R"({"dependentRequired": {"examples": null}})"), Error);
}

}  // namespace
}  // namespace ingot
