// Chooses a checkpoint's source of a tokenizer, and applies what a folder's config files add to it.
#include <algorithm>
#include <charconv>
#include <string>

#include "checkpoint/checkpoint.h"
#include "text/tokenizer/config_value.h"
#include "text/tokenizer/sources.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot::tokenizer {
namespace {

using std::string_view;

constexpr string_view kConfigFile = "tokenizer_config.json";

// In order of preference.
std::optional<std::filesystem::path> find_tokenizer_file(const Checkpoint& checkpoint) {
  for (const string_view name : {"tokenizer.json", "tokenizer.model", "spiece.model"}) {
    if (auto path = checkpoint.find_file(name)) return path;
  }
  return std::nullopt;
}

// A token is written as its spelling, or as an object that holds it.
string_view spelling_of(const Json& token, string_view key) {
  const Json* content = find_member(token, "content");
  return value_as<string_view>(content != nullptr ? *content : token, key);
}

void read_added_tokens(const Json& config, Description& description) {
  const Json* tokens = find_member(config, "added_tokens_decoder");
  if (tokens == nullptr) return;
  for (const auto& [number, token] : tokens->items()) {
    int64_t id = 0;
    const char* end = number.data() + number.size();
    if (std::from_chars(number.data(), end, id).ptr != end) fail("added_tokens_decoder: \"{}\" is not an id", number);
    const bool is_control = find_value<bool>(token, "special").value_or(false);
    const bool is_normalized = find_value<bool>(token, "normalized").value_or(!is_control);
    description.add_token(spelling_of(token, "added_tokens_decoder"), id, is_control,
                          {.stage = is_normalized ? AddedToken::Stage::kNormalized : AddedToken::Stage::kRaw,
                           .single_word = find_value<bool>(token, "single_word").value_or(false),
                           .lstrip = find_value<bool>(token, "lstrip").value_or(false),
                           .rstrip = find_value<bool>(token, "rstrip").value_or(false)});
  }
}

// The older form of the same: spellings and their ids.
void read_added_ids(const Json& tokens, Description& description) {
  for (const auto& [spelling, id] : tokens.items())
    description.add_token(spelling, value_as<int64_t>(id, spelling), false, {});
}

// Tokens that a config names for a role are control tokens, whatever the tokenizer's own file says.
void read_named_tokens(const Json& config, Description& description) {
  const auto control = [&](const Json& value, string_view key) -> std::optional<Token> {
    const std::optional<Token> token =
        value.is_null() ? std::nullopt : description.vocabulary.find(spelling_of(value, key));
    if (token) description.make_control(*token);
    return token;
  };
  if (!config.is_object()) return;
  for (const auto& [key, value] : config.items()) {
    if (key == "bos_token") description.bos = control(value, key);
    if (key == "eos_token") description.eos = control(value, key);
    for (const string_view role : {"unk_token", "pad_token", "cls_token", "sep_token", "mask_token"}) {
      if (key == role) control(value, key);
    }
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      for (const Json& token : value) control(token, key);
    }
  }
  if (description.eos) description.end_tokens.push_back(*description.eos);
}

// An id, or a list of them. Configs write -1 for none.
std::vector<Token> token_ids(const Json& config, string_view key) {
  std::vector<Token> tokens;
  if (const Json* value = find_member(config, key)) {
    for (const Json& item : *value) {
      const auto id = value_as<int64_t>(item, key);
      if (id >= 0 && id < kMaxTokens) tokens.push_back(static_cast<Token>(id));
    }
  }
  return tokens;
}

void read_token_ids(const Json& config, Description& description) {
  for (const Json* section : {&config, find_member(config, "text_config")}) {
    if (section == nullptr) continue;
    const std::vector<Token> starts = token_ids(*section, "bos_token_id");
    const std::vector<Token> ends = token_ids(*section, "eos_token_id");
    if (!description.bos && !starts.empty()) description.bos = starts[0];
    if (!description.eos && !ends.empty()) description.eos = ends[0];
    description.end_tokens.insert(description.end_tokens.end(), ends.begin(), ends.end());
  }
}

// Each of Transformers' classes wraps a SentencePiece model in its own way, and the file does not say how.
bool is_t5_class(const std::filesystem::path& path, const Json& config) {
  const auto name = find_value<string_view>(config, "tokenizer_class");
  if (!name) return path.filename() == "spiece.model";
  if (name->starts_with("LlamaTokenizer") || name->starts_with("CodeLlama") || name->starts_with("Gemma")) return false;
  if (name->starts_with("T5Tokenizer")) return true;
  fail("tokenizer_class \"{}\" is supported only with a tokenizer.json", *name);
}

// T5's sentinels follow the vocabulary, counting down.
void add_sentinels(const Json& config, Description& description) {
  for (int64_t i = std::min(find_value<int64_t>(config, "extra_ids").value_or(100), kMaxTokens); i-- > 0;) {
    description.add_token(formatted("<extra_id_{}>", i), description.vocabulary.size(), true, {});
  }
}

// An RDRR manifest may say whether a prompt gets BOS and EOS. The tokenizer's own file says which token BOS is.
void read_manifest_bos(const Json& settings, Description& description) {
  const std::optional<bool> adds_bos = find_value<bool>(settings, "addBosToken");
  const bool adds_eos = find_value<bool>(settings, "addEosToken").value_or(false);
  const InputPart first = description.layouts.single.front();
  const bool has_bos = first.source == InputPart::Source::kToken;
  if (has_bos) description.bos = first.token;
  for (const string_view spelling : {"<bos>", "<s>"}) {
    if (!description.bos) description.bos = description.vocabulary.find(spelling);
  }
  if (adds_bos == true && !description.bos) fail("the manifest has addBosToken, but the tokenizer has no BOS");
  if (!adds_bos && !adds_eos) return;
  description.layouts = enclosing_layouts(adds_bos.value_or(has_bos) ? description.bos : std::nullopt,
                                          adds_eos ? description.eos : std::nullopt);
}

Description read_folder(const Checkpoint& checkpoint, const std::filesystem::path& path) {
  const auto in_file = [&](string_view name, const auto& work) {
    return within((checkpoint.path / name).string(), work);
  };
  const Json config = checkpoint.read_json(kConfigFile);
  const auto flag = [&](string_view key, bool otherwise) {
    return in_file(kConfigFile, [&] { return find_value<bool>(config, key).value_or(otherwise); });
  };
  const auto apply = [&](string_view name, const auto& read, Description& description) {
    const Json file = checkpoint.read_json(name);
    in_file(name, [&] { read(file, description); });
  };
  const bool is_json = path.extension() == ".json";
  const bool is_t5 = !is_json && in_file(kConfigFile, [&] { return is_t5_class(path, config); });

  Description description = is_json ? read_tokenizer_json(path) : read_sentencepiece_model(path, !flag("legacy", true));
  if (is_t5) in_file(kConfigFile, [&] { add_sentinels(config, description); });
  if (!is_json) apply("added_tokens.json", read_added_ids, description);
  in_file(kConfigFile, [&] { read_added_tokens(config, description); });
  // From the weakest word on BOS and EOS to the strongest.
  in_file("config.json", [&] { read_token_ids(checkpoint.config, description); });
  apply("generation_config.json", read_token_ids, description);
  apply("special_tokens_map.json", read_named_tokens, description);
  in_file(kConfigFile, [&] { read_named_tokens(config, description); });
  if (const Json* manifest = find_member(checkpoint.config, "tokenizer")) read_manifest_bos(*manifest, description);
  if (!is_json) {
    description.layouts = enclosing_layouts(flag("add_bos_token", !is_t5) ? description.bos : std::nullopt,
                                            flag("add_eos_token", is_t5) ? description.eos : std::nullopt);
  }
  return description;
}

}  // namespace

Description read_description(const Checkpoint& checkpoint) {
  const std::string place = checkpoint.path.string();
  if (checkpoint.format == Checkpoint::Format::kGguf) {
    if (!has_tokenizer(checkpoint)) fail("{} has no tokenizer", place);
    return within(place, [&] { return read_gguf_tokenizer(checkpoint.config); });
  }
  const std::optional<std::filesystem::path> path = find_tokenizer_file(checkpoint);
  if (!path) fail("{} has no tokenizer: neither tokenizer.json nor tokenizer.model is there", place);
  return read_folder(checkpoint, *path);
}

}  // namespace ingot::tokenizer

bool ingot::has_tokenizer(const Checkpoint& checkpoint) {
  if (checkpoint.format == Checkpoint::Format::kGguf) return tokenizer::has_gguf_tokenizer(checkpoint.config);
  return tokenizer::find_tokenizer_file(checkpoint).has_value();
}
