// Reads tokenizer.json, the format of the `tokenizers` package. Its `truncation` and `padding` are left to the caller.
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "base/base64.h"
#include "base/file.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/json_node.h"
#include "text/tokenizer/sources.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

using std::string_view;

constexpr size_t kMaxSteps = 64;  // of one kind

// The steps of the component `name`, with each Sequence replaced by the steps in its member `list`.
std::vector<JsonNode> steps_of(const JsonNode& root, string_view name, string_view list) {
  std::vector<JsonNode> steps;
  std::vector<JsonNode> waiting;
  if (std::optional<JsonNode> component = root.find(name)) waiting.push_back(*std::move(component));
  while (!waiting.empty()) {
    const JsonNode step = std::move(waiting.back());
    waiting.pop_back();
    if (step["type"].text() == "Sequence") {
      const std::vector<JsonNode> items = step[list].items();
      waiting.insert(waiting.end(), items.rbegin(), items.rend());
    } else {
      steps.push_back(step);
    }
    if (steps.size() > kMaxSteps) fail("{} has more than {} steps", name, kMaxSteps);
  }
  return steps;
}

std::string bytes_of(const JsonNode& node) {
  std::optional<std::string> bytes = from_base64(node.as<string_view>());
  if (!bytes) fail("{} is not base64", node.path());
  return std::move(*bytes);
}

std::string required_text(const JsonNode& node) {
  if (node.text().empty()) node.refuse();
  return node.text();
}

std::string one_character(const JsonNode& node) {
  if (required_text(node).size() != utf8_length(node.text()[0])) node.refuse();
  return node.text();
}

Regex read_pattern(const JsonNode& pattern) {
  if (const auto literal = pattern.find("String")) return Regex::literal(required_text(*literal));
  const std::string source = pattern["Regex"].text();
  return within(pattern.path(), [&] { return Regex(source); });
}

Normalizer read_normalizer(const JsonNode& step) {
  const std::string type = step["type"].text();
  if (type == "NFC") return normal_form(NormalForm::kNfc);
  if (type == "NFD") return normal_form(NormalForm::kNfd);
  if (type == "NFKC") return normal_form(NormalForm::kNfkc);
  if (type == "NFKD") return normal_form(NormalForm::kNfkd);
  if (type == "Lowercase") return lowercase();
  if (type == "StripAccents") return replace(Regex(R"(\p{M})"), "");
  if (type == "Strip") return strip_white_space(step["strip_left"].as<bool>(), step["strip_right"].as<bool>());
  if (type == "Prepend") return prepend(step["prepend"].text());
  if (type == "Precompiled") return map_graphemes(bytes_of(step["precompiled_charsmap"]));
  if (type == "Replace") {
    const std::optional<JsonNode> literal = step["pattern"].find("String");
    if (literal) return replace(required_text(*literal), step["content"].text());
    return replace(read_pattern(step["pattern"]), step["content"].text());
  }
  if (type != "BertNormalizer") step["type"].refuse();
  return bert_normalizer({.clean_text = step.get("clean_text", true),
                          .isolate_chinese = step.get("handle_chinese_chars", true),
                          .strip_accents = step.get("strip_accents", step.get("lowercase", true)),
                          .lowercase = step.get("lowercase", true)});
}

SplitBehavior read_behavior(const JsonNode& step) {
  const auto name = step.get<string_view>("behavior", "Isolated");
  if (name == "Isolated") return SplitBehavior::kIsolated;
  if (name == "Removed") return SplitBehavior::kRemoved;
  if (name == "MergedWithPrevious") return SplitBehavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return SplitBehavior::kMergedWithNext;
  if (name == "Contiguous") return SplitBehavior::kContiguous;
  step["behavior"].refuse();
}

// Where Metaspace puts a space: "always", "first" or "never". Older files say add_prefix_space.
string_view prepend_scheme(const JsonNode& step) {
  const auto scheme = step.get<string_view>("prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") step["prepend_scheme"].refuse();
  return step.get("add_prefix_space", true) ? scheme : "never";
}

PreTokenizer read_splitter(const JsonNode& step) {
  constexpr string_view kWord = R"([\w\p{Join_Control}]+|[^\w\p{Join_Control}\s]+)";
  const std::string type = step["type"].text();
  if (type == "Split") return split(read_pattern(step["pattern"]), read_behavior(step), step.get("invert", false));
  if (type == "Punctuation") return split(Regex(kPunctuation), read_behavior(step));
  if (type == "BertPreTokenizer") return bert_words();
  if (type == "Whitespace") return split(Regex(kWord), SplitBehavior::kRemoved, true);
  if (type == "WhitespaceSplit") return split(Regex(R"(\s+)"), SplitBehavior::kRemoved);
  if (type == "CharDelimiterSplit")
    return split(Regex::literal(one_character(step["delimiter"])), SplitBehavior::kRemoved);
  if (type != "Digits") step["type"].refuse();
  return split(Regex(kDigit),
               step.get("individual_digits", false) ? SplitBehavior::kIsolated : SplitBehavior::kContiguous);
}

std::vector<PreTokenizer> read_pre_tokenizers(const JsonNode& root) {
  std::vector<PreTokenizer> steps;
  bool has_byte_level = false;
  for (const JsonNode& step : steps_of(root, "pre_tokenizer", "pretokenizers")) {
    const std::string type = step["type"].text();
    if (type == "ByteLevel") {
      if (std::exchange(has_byte_level, true)) fail("{}: a second ByteLevel is not supported", step.path());
      if (step.get("add_prefix_space", true)) steps.push_back(ensure_prefix(" "));
      if (step.get("use_regex", true)) steps.push_back(split(Regex(kGpt2Words)));
      steps.push_back(byte_level());
    } else if (type == "Metaspace") {
      const std::string mark = one_character(step["replacement"]);
      steps.push_back(replace_spaces(mark));
      if (prepend_scheme(step) != "never") steps.push_back(ensure_prefix(mark, prepend_scheme(step) == "first"));
      if (step.get("split", true)) steps.push_back(split(Regex::literal(mark), SplitBehavior::kMergedWithNext));
    } else {
      steps.push_back(read_splitter(step));
    }
  }
  return steps;
}

Vocabulary read_ids(const JsonNode& table) {
  Vocabulary vocabulary(table.as<JsonNode::Object>().size());
  for (const auto [spelling, id] : table.as<JsonNode::Object>()) vocabulary.set(table.read<int64_t>(id), spelling);
  return vocabulary;
}

BpeOptions read_bpe(const JsonNode& model, Vocabulary& vocabulary) {
  for (const string_view affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.get<string_view>(affix, "").empty()) model[affix].refuse();
  }
  if (model.get("dropout", 0.0) != 0) model["dropout"].refuse();
  vocabulary = read_ids(model["vocab"]);
  BpeOptions options{
      .whole_words = model.get("ignore_merges", false),
      .unknown = {.byte_fallback = model.get("byte_fallback", false), .fuse = model.get("fuse_unk", false)}};
  if (const auto unknown = model.find("unk_token")) options.unknown.token = vocabulary.find(unknown->text());
  const JsonNode merges = model["merges"];
  options.merges.reserve(merges.as<JsonNode::Array>().size());
  const auto add = [&](simdjson::dom::element merge) {
    if (merge.is_string()) return add_merge(vocabulary, merges.read<string_view>(merge), options);
    const auto [left, right] = merges.read_pair<string_view, string_view>(merge);
    return add_merge(vocabulary, left, right, options);
  };
  for (const simdjson::dom::element merge : merges.as<JsonNode::Array>()) {
    if (!add(merge))
      fail("{}: {:.60} needs a token that is not in the vocabulary", merges.path(), simdjson::minify(merge));
  }
  return options;
}

UnigramOptions read_unigram(const JsonNode& model, Vocabulary& vocabulary) {
  const JsonNode table = model["vocab"];
  vocabulary = Vocabulary(table.as<JsonNode::Array>().size());
  for (const simdjson::dom::element entry : table.as<JsonNode::Array>()) {
    const auto [spelling, score] = table.read_pair<string_view, double>(entry);
    vocabulary.set(vocabulary.size(), spelling, TokenKind::kNormal, score);
  }
  return {.unknown = {.token = vocabulary.checked(model["unk_id"].as<int64_t>()),
                      .byte_fallback = model.get("byte_fallback", false)}};
}

WordPieceOptions read_word_piece(const JsonNode& model, Vocabulary& vocabulary) {
  vocabulary = read_ids(model["vocab"]);
  return {.unknown = vocabulary.at(model["unk_token"].text()),
          .continuation_prefix = model["continuing_subword_prefix"].text(),
          .max_word_characters = model["max_input_chars_per_word"].as<uint64_t>()};
}

ModelOptions read_model(const JsonNode& model, Vocabulary& vocabulary) {
  // The oldest files, GPT-2's among them, name no type.
  const string_view implied = model.find("merges") ? "BPE" : model.find("unk_id") ? "Unigram" : "WordPiece";
  const string_view type = model.get("type", implied);
  if (type == "BPE") return read_bpe(model, vocabulary);
  if (type == "Unigram") return read_unigram(model, vocabulary);
  if (type == "WordPiece") return read_word_piece(model, vocabulary);
  model["type"].refuse();
}

void read_added_token(const JsonNode& token, Description& description) {
  const bool is_control = token.get("special", false);
  const AddedToken options{
      .stage = token.get("normalized", !is_control) ? AddedToken::Stage::kNormalized : AddedToken::Stage::kRaw,
      .single_word = token.get("single_word", false),
      .lstrip = token.get("lstrip", false),
      .rstrip = token.get("rstrip", false)};
  description.add_token(token["content"].text(), token["id"].as<int64_t>(), is_control, options);
}

std::vector<InputPart> read_template(const JsonNode& step, string_view name, const Vocabulary& vocabulary) {
  std::vector<InputPart> parts;
  for (const JsonNode& item : step[name].items()) {
    const std::optional<JsonNode> text = item.find("Sequence");
    const JsonNode part = text ? *text : item["SpecialToken"];
    const auto type_id = static_cast<int32_t>(part["type_id"].as<int64_t>());
    const std::string id = part["id"].text();
    if (text) {
      parts.push_back(
          {.source = id == "A" ? InputPart::Source::kFirstText : InputPart::Source::kSecondText, .type_id = type_id});
      continue;
    }
    for (const JsonNode& token : step["special_tokens"][id]["ids"].items()) {
      parts.push_back({InputPart::Source::kToken, vocabulary.checked(token.as<int64_t>()), type_id});
    }
  }
  if (std::ranges::count(parts, InputPart::Source::kFirstText, &InputPart::source) == 0 && name == "single")
    fail("{} has no place for the text", step[name].path());
  return parts;
}

InputLayouts read_layouts(const JsonNode& root, const Vocabulary& vocabulary) {
  std::optional<InputLayouts> layouts;
  for (const JsonNode& step : steps_of(root, "post_processor", "processors")) {
    const std::string type = step["type"].text();
    const auto token = [&](string_view key) {
      return vocabulary.checked(step[key].as_pair<string_view, int64_t>().second);
    };
    if (type == "ByteLevel") continue;  // it changes only offsets
    if (layouts) fail("{}: a second step that adds tokens is not supported", step.path());
    if (type == "BertProcessing") layouts = bert_layouts(token("cls"), token("sep"));
    if (type == "RobertaProcessing") layouts = roberta_layouts(token("cls"), token("sep"));
    if (type == "TemplateProcessing") {
      layouts = {.single = read_template(step, "single", vocabulary), .pair = read_template(step, "pair", vocabulary)};
    }
    if (!layouts) step["type"].refuse();
  }
  return layouts.value_or(InputLayouts());
}

Decoding read_decoding(const JsonNode& root) {
  if (!root.find("decoder")) return {.spaces_between = true, .drops_first_space = true};
  Decoding decoding;
  bool fused = false;  // then a step sees the whole text, and not each token
  for (const JsonNode& step : steps_of(root, "decoder", "decoders")) {
    const std::string type = step["type"].text();
    if (type == "ByteLevel") {
      decoding.byte_level = fused = true;
    } else if (type == "ByteFallback") {
      decoding.byte_tokens = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Replace" && !fused && step["pattern"].find("String")) {
      decoding.replacements.emplace_back(required_text(step["pattern"]["String"]), one_character(step["content"]));
    } else if (type == "Metaspace") {
      decoding.replacements.emplace_back(one_character(step["replacement"]), " ");
      decoding.drops_first_space = prepend_scheme(step) != "never";
    } else if (type == "WordPiece") {
      decoding = word_piece_decoding(step["prefix"].text(), step["cleanup"].as<bool>());
    } else if (type == "Strip" && fused && step["content"].text() == " " && step["start"].as<uint64_t>() <= 1 &&
               step["stop"].as<uint64_t>() == 0) {
      decoding.drops_first_space = step["start"].as<uint64_t>() == 1;
    } else {
      step.refuse();
    }
  }
  return decoding;
}

}  // namespace

Description read_tokenizer_json(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  return within(path.string(), [&] {
    simdjson::dom::parser parser;
    simdjson::dom::element document;
    if (const auto error = parser.parse(text).get(document)) fail("not valid JSON: {}", simdjson::error_message(error));
    const JsonNode root(document, "");
    Description description;
    description.model = read_model(root["model"], description.vocabulary);
    if (const auto added = root.find("added_tokens")) {
      for (const JsonNode& token : added->items()) read_added_token(token, description);
    }
    for (const JsonNode& step : steps_of(root, "normalizer", "normalizers")) {
      description.normalizers.push_back(read_normalizer(step));
    }
    description.pre_tokenizers = read_pre_tokenizers(root);
    description.layouts = read_layouts(root, description.vocabulary);
    description.decoding = read_decoding(root);
    return description;
  });
}

}  // namespace ingot::tokenizer
