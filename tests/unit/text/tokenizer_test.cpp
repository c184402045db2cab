// What only the library offers: marked prompts, pairs, streaming and end tokens. Ids are tested through the program.
#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <thread>

#include <gtest/gtest.h>

#include "base/format.h"
#include "checkpoint/checkpoint.h"

namespace ingot {
namespace {

using Tokens = std::vector<Token>;

constexpr Token kBos = 1;
constexpr Token kEos = 2;
constexpr Token kFirstByte = 3;
constexpr Token kSpace = 259;
constexpr Token kA = 260;
constexpr Token kSpaceA = 261;
constexpr Token kSize = 262;

// Llama 2's first 259 tokens, and then a few more.
Json llama_spellings() {
  Json spellings = {"<unk>", "<s>", "</s>"};
  for (int byte = 0; byte < 256; ++byte) spellings.push_back(formatted("<0x{:02X}>", byte));
  for (const char* spelling : {"▁", "a", "▁a"}) spellings.push_back(spelling);
  return spellings;
}

Tokenizer from_gguf(const std::vector<std::string>& more_control_tokens = {}, const Json& more_keys = Json::object()) {
  Json spellings = llama_spellings();
  std::vector<int> types(kSize, 1);
  std::fill_n(types.begin(), 3, 3);
  std::fill_n(types.begin() + kFirstByte, 256, 6);
  for (const std::string& spelling : more_control_tokens) spellings.push_back(spelling);
  types.resize(spellings.size(), 3);
  Json metadata = more_keys;
  metadata["tokenizer.ggml.model"] = "llama";
  metadata["tokenizer.ggml.tokens"] = spellings;
  metadata["tokenizer.ggml.token_type"] = types;
  return Tokenizer(Checkpoint{.config = metadata});
}

Tokenizer from_folder(const std::map<std::string, Json>& files) {
  std::string folder = ::testing::TempDir() + "tokenizer-XXXXXX";
  EXPECT_NE(mkdtemp(folder.data()), nullptr);
  for (const auto& [name, content] : files) std::ofstream(std::filesystem::path(folder) / name) << json_text(content);
  Tokenizer tokenizer(open_checkpoint(folder, Checkpoint::Parts::kNoWeights));
  std::filesystem::remove_all(folder);
  return tokenizer;
}

// Its "</s>" is sought after NFKC has changed the text's length.
Json normalizing_file() {
  Json file = parse_json(R"({
    "added_tokens": [{"id": 1, "content": "<s>", "special": true},
                     {"id": 2, "content": "</s>", "special": true, "normalized": true}],
    "normalizer": {"type": "NFKC"},
    "model": {"type": "BPE", "byte_fallback": true, "merges": []}})",
                         "the test");
  for (Token id = 0; const Json& spelling : llama_spellings())
    file["model"]["vocab"][spelling.get<std::string>()] = id++;
  return file;
}

// The parts are trusted and untrusted by turns.
MarkedText marked(const std::vector<std::string>& parts) {
  MarkedText prompt;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i % 2 == 1) prompt.untrusted.push_back({prompt.text.size(), prompt.text.size() + parts[i].size()});
    prompt.text += parts[i];
  }
  return prompt;
}

Tokens ends_of(const Tokenizer& tokenizer) { return {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()}; }

TEST(Tokenizer, AChatPromptGainsNoBosAndMergesAcrossItsMarks) {
  const Tokenizer tokenizer = from_gguf();
  EXPECT_EQ(tokenizer.encode(marked({"<s>a ", "a", "</s>"})), (Tokens{kBos, kSpaceA, kSpaceA, kEos}));
  EXPECT_EQ(tokenizer.encode("a"), (Tokens{kBos, kSpaceA}));
}

TEST(Tokenizer, OneUntrustedByteKeepsAControlTokenFromForming) {
  const Tokenizer tokenizer = from_gguf();
  const Tokens spelled = {kSpace, kFirstByte + '<', kFirstByte + 's', kFirstByte + '>'};
  EXPECT_EQ(tokenizer.encode(marked({"", "<s>"})), spelled);
  EXPECT_EQ(tokenizer.encode(marked({"", "<", "s>"})), spelled);
  EXPECT_EQ(tokenizer.encode(marked({"<", "s", ">"})), spelled);
  EXPECT_EQ(tokenizer.encode(marked({"<s", ">"})), spelled);
  EXPECT_EQ(tokenizer.encode(marked({"<", "", "s>"})), Tokens{kBos});
}

TEST(Tokenizer, UntrustedTextCannotHideATrustedTokenInALongerOne) {
  EXPECT_EQ(from_gguf({"<s>a", "a<s>"}).encode(marked({"", "a", "<s>", "a"})), (Tokens{kSpaceA, kBos, kSpaceA}));
}

TEST(Tokenizer, TrustSurvivesNormalization) {
  const Tokenizer tokenizer = from_folder({{"tokenizer.json", normalizing_file()}});
  const Tokens spelled = {kFirstByte + '<', kFirstByte + '/', kFirstByte + 's', kFirstByte + '>'};
  Tokens expected = {kEos, kA, kA, kEos};
  for (int i = 0; i < 2; ++i) expected.insert(expected.end(), spelled.begin(), spelled.end());
  expected.insert(expected.end(), {kEos, kBos, kA, kEos});
  EXPECT_EQ(tokenizer.encode(marked({"</s>", "ａａ", "</s>", "＜／ｓ＞</s>", "</s><s>", "ａ", "</s>"})), expected);
}

TEST(Tokenizer, LaysOutPairsWithTheirTypes) {
  const auto pair_by = [](std::string_view processor) {
    Json file = normalizing_file();
    file["post_processor"] = parse_json(processor, "the test");
    return from_folder({{"tokenizer.json", file}}).encode_pair("a", "aa");
  };
  const EncodedPair bert = pair_by(R"({"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]})");
  EXPECT_EQ(bert.tokens, (Tokens{kBos, kA, kEos, kA, kA, kEos}));
  EXPECT_EQ(bert.type_ids, (Tokens{0, 0, 0, 1, 1, 1}));
  const EncodedPair roberta = pair_by(R"({"type": "RobertaProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]})");
  EXPECT_EQ(roberta.tokens, (Tokens{kBos, kA, kEos, kEos, kA, kA, kEos}));
  EXPECT_EQ(roberta.type_ids, Tokens(7, 0));
  const EncodedPair reversed =
      pair_by(R"({"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A", "type_id": 0}}],
      "pair": [{"Sequence": {"id": "B", "type_id": 1}}, {"SpecialToken": {"id": "gap", "type_id": 2}},
               {"Sequence": {"id": "A", "type_id": 0}}], "special_tokens": {"gap": {"ids": [2, 1]}}})");
  EXPECT_EQ(reversed.tokens, (Tokens{kA, kA, kEos, kBos, kA}));
  EXPECT_EQ(reversed.type_ids, (Tokens{1, 1, 2, 2, 0}));
}

TEST(Tokenizer, EndTokensAreTheUnionOfEveryFile) {
  const Tokenizer tokenizer =
      from_folder({{"tokenizer.json", normalizing_file()},
                   {"tokenizer_config.json", {{"bos_token", nullptr}, {"eos_token", {{"content", "</s>"}}}}},
                   {"config.json", {{"bos_token_id", 1}, {"eos_token_id", 7}, {"text_config", {{"eos_token_id", 5}}}}},
                   {"generation_config.json", {{"eos_token_id", {106, 7}}}}});
  EXPECT_EQ(ends_of(tokenizer), (Tokens{kEos, 5, 7, 106}));
  EXPECT_EQ(tokenizer.eos(), kEos);
  EXPECT_EQ(tokenizer.bos(), std::nullopt);
}

TEST(Tokenizer, AConfigMayRespellAToken) {
  const Json added = {{"261", {{"content", "<tool>"}}}};
  const Tokenizer tokenizer = from_folder(
      {{"tokenizer.json", normalizing_file()}, {"tokenizer_config.json", {{"added_tokens_decoder", added}}}});
  EXPECT_EQ(tokenizer.encode("a<tool>"), (Tokens{kA, 261}));
  EXPECT_EQ(tokenizer.find("▁a"), std::nullopt);
}

TEST(Tokenizer, AGgufEndsAtItsOwnIdsAndAtKnownEndsOfTurn) {
  EXPECT_EQ(ends_of(from_gguf({"<|user|>", "<|end|>", "<stop>"}, {{"tokenizer.ggml.eot_token_id", kSize + 2}})),
            (Tokens{kEos, kSize + 1, kSize + 2}));
  EXPECT_EQ(ends_of(from_gguf({"<|end|>", "<|return|>"})), (Tokens{kEos, kSize + 1}));
}

TEST(Tokenizer, DescribesEachToken) {
  const Tokenizer tokenizer = from_gguf();
  EXPECT_EQ(tokenizer.size(), kSize);
  EXPECT_EQ(tokenizer.find("▁a"), kSpaceA);
  EXPECT_EQ(tokenizer.find("b"), std::nullopt);
  EXPECT_EQ(tokenizer.token_bytes(kSpaceA), " a");
  EXPECT_EQ(tokenizer.token_bytes(kFirstByte + 0xF0), "\xF0");
  EXPECT_TRUE(tokenizer.is_control(kEos));
  EXPECT_FALSE(tokenizer.is_control(kA) || tokenizer.is_control(kSize) || tokenizer.is_control(-1));
  EXPECT_FALSE(has_tokenizer({.config = {{"tokenizer.ggml.model", "no_vocab"}}}));
}

TEST(Tokenizer, ServesManyThreadsAtOnce) {
  const Tokenizer tokenizer = from_gguf({}, {{"tokenizer.ggml.remove_extra_whitespaces", true}});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 500; ++i) ASSERT_EQ(tokenizer.encode(" a   aa "), (Tokens{kBos, kSpaceA, kSpaceA, kA}));
    });
  }
}

TEST(TextDecoder, HoldsBackACharacterUntilItIsWhole) {
  TextDecoder decoder(from_gguf());
  for (const Token token : {243, 162, 169}) EXPECT_EQ(decoder.push(token), "");
  EXPECT_EQ(decoder.push(156), "🦙");
  EXPECT_EQ(decoder.push(243), "");
  EXPECT_EQ(decoder.push(kA), "\uFFFDa");
  EXPECT_EQ(decoder.push(243), "");
  EXPECT_EQ(decoder.finish(), "\uFFFD");
}

TEST(TextDecoder, DropsTheFirstSpaceOnlyFromAFreshAnswer) {
  const Tokenizer tokenizer = from_gguf();
  const Tokens tokens = {kBos, kSize + 50, kSpaceA, kSpaceA, kEos};
  EXPECT_EQ(tokenizer.decode(tokens), "a a");
  EXPECT_EQ(tokenizer.decode(tokens, {.continues_text = true}), " a a");
  EXPECT_EQ(tokenizer.decode(tokens, {.keep_control = true}), "<s> a a</s>");
}

}  // namespace
}  // namespace ingot
