// Options, formats and tokens. reading_chats.cpp has the rest.
#include "api/reading.h"

#include <random>

#include "api/work.h"
#include "base/error.h"
#include "base/text.h"

namespace ingot {
namespace {

// What other servers offer, under their names.
void refuse_unsupported(const Fields& settings) {
  settings.refuse({"lora_request",
                   "chat_template",
                   "documents",
                   "mirostat",
                   "dry_multiplier",
                   "xtc_probability",
                   "dynatemp_range",
                   "top_a",
                   "min_keep",
                   "samplers",
                   "use_beam_search",
                   "min_tokens",
                   "bad_words",
                   "allowed_token_ids",
                   "stop_token_ids",
                   "logits_processors",
                   "include_stop_str_in_output",
                   "truncate_prompt_tokens",
                   "prompt_embeds",
                   "guided_choice",
                   "grammar_lazy",
                   "n_probs",
                   "suffix"});
  settings.refuse_unless({"typical_p", "tfs_z", "best_of", "length_penalty"}, 1);
  settings.refuse_unless({"top_n_sigma"}, -1);
  settings.refuse_unless({"skip_special_tokens"}, true);
  settings.refuse_unless({"prompt_logprobs"}, nullptr);
  settings.object("structured_outputs").refuse({"choice", "structural_tag", "json_object"});
}

void read_bias(const Fields& biases, Sampling& sampling) {
  for (const auto& [key, value] : biases.json().get_ref<const Json::object_t&>()) {
    const std::optional<Token> token = parse_number<Token>(key);
    if (!token) fail("{} is not a token id", biases.path(key.substr(0, 60)));
    sampling.bias[*token] = biases.number(key).value_or(0);
  }
}

Sampling read_sampling(const Fields& settings, Sampling sampling) {
  const auto set = [&](std::string_view key, float& field) { field = settings.number(key).value_or(field); };
  set("temperature", sampling.draw.temperature);
  set("top_p", sampling.draw.top_p);
  set("min_p", sampling.draw.min_p);
  set("repetition_penalty", sampling.repetition_penalty);
  set("repeat_penalty", sampling.repetition_penalty);
  set("presence_penalty", sampling.presence_penalty);
  set("frequency_penalty", sampling.frequency_penalty);
  if (sampling.repetition_penalty != 1) settings.refuse_unless({"repeat_last_n"}, -1);
  sampling.draw.top_k = std::max(0, settings.integer("top_k", -1).value_or(sampling.draw.top_k));
  read_bias(settings.object("logit_bias"), sampling);
  const Json* seed = settings.find("seed");
  if (seed != nullptr && !seed->is_number_integer()) settings.wrong("seed", "a whole number");
  sampling.draw.seed = seed == nullptr || json_text(*seed) == "-1" ? std::random_device()() : seed->get<uint64_t>();
  return sampling;
}

void constrain(CompletionOptions& options, Grammar grammar) {
  if (options.guidance.answer) fail("a request may have only one of a format, a schema, a regex and a grammar");
  options.guidance.answer = std::move(grammar);
}

void read_constraints(const Fields& parent, CompletionOptions& options) {
  for (const char* key : {"json", "json_schema", "guided_json"}) {
    if (parent.find(key) != nullptr) constrain(options, read_schema(parent, key));
  }
  for (const std::string_view key : {"regex", "guided_regex", "grammar", "guided_grammar"}) {
    const std::string source = parent.text(key).value_or("");
    const auto compile = key.ends_with("regex") ? Grammar::from_regex : Grammar::from_gbnf;
    if (!source.empty()) constrain(options, within(parent.path(key), [&] { return compile(source); }));
  }
}

}  // namespace

CompletionOptions read_options(const Fields& settings, const ServedModel& model) {
  refuse_unsupported(settings);
  CompletionOptions options{.sampling = read_sampling(settings, model.defaults()),
                            .stops = settings.texts(settings.find("stop") != nullptr ? "stop" : "stop_sequences"),
                            .ignore_end = settings.flag("ignore_eos").value_or(false)};
  for (const char* key : {"n_predict", "num_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    const int most = settings.integer(key, std::string_view(key).ends_with("predict") ? -2 : 0).value_or(-1);
    if (most >= 0) options.max_tokens = most;
  }
  read_constraints(settings, options);
  read_constraints(settings.object("structured_outputs"), options);
  read_format(settings.object("response_format"), options);
  return options;
}

Grammar read_schema(const Fields& parent, std::string_view key) {
  const Json& schema = parent.required(key);
  return within(parent.path(key), [&] { return Grammar::from_json_schema(schema); });
}

Grammar any_json_object() { return Grammar::from_json_schema({{"type", "object"}}); }

void read_format(const Fields& format, CompletionOptions& options) {
  if (format.json().empty()) return;
  const std::string type = format.required_text("type");
  if (type == "text") return;
  if (type != "json_object" && type != "json_schema") format.unsupported("type");
  const Fields holder = format.find("json_schema") != nullptr ? format.object("json_schema") : format;
  const bool has_schema = type == "json_schema" || holder.find("schema") != nullptr;
  constrain(options, has_schema ? read_schema(holder, "schema") : any_json_object());
}

std::vector<AdapterChoice> read_adapter_choices(const Fields& body, int offered) {
  std::vector<AdapterChoice> chosen;
  for (const Fields& choice : body.objects("lora")) {
    choice.required("id");
    const int id = *choice.integer("id", 0);
    if (id >= offered) fail("{} is {}, but there are {} adapters", choice.path("id"), id, offered);
    chosen.push_back({id, choice.number("scale").value_or(1)});
  }
  return chosen;
}

std::vector<Token> read_tokens(const Json& list, std::string_view path) {
  if (!list.is_array()) fail("{} must be a list of token ids, not of type {}", path, list.type_name());
  std::vector<Token> tokens;
  for (const Json& id : list) {
    if (!id.is_number_integer() || id.get<uint64_t>() > std::numeric_limits<Token>::max()) {
      fail("{}[{}] must be a token id, not {:.60}", path, tokens.size(), json_text(id));
    }
    tokens.push_back(id.get<Token>());
  }
  return tokens;
}

std::string spelled_out(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  for (const Token token : tokens) require_between("a token id", token, 0, tokenizer.size() - 1);
  return tokenizer.decode(tokens, {.keep_control = true});
}

std::vector<Input> read_inputs(const Fields& body, std::string_view key) {
  if (body.is_text(key)) return {body.required_text(key)};
  const Json& list = body.required(key);
  if (!list.is_array() || list.empty()) body.wrong(key, "a string, token ids, or a list of either");
  if (list.front().is_number()) return {read_tokens(list, key)};
  require_between(formatted("the length of {}", key), list.size(), 1, kMaxBatch);
  std::vector<Input> inputs;
  for (const Json& item : list) {
    inputs.push_back(item.is_string() ? Input(item.get<std::string>())
                                      : Input(read_tokens(item, formatted("{}[{}]", key, inputs.size()))));
  }
  return inputs;
}

}  // namespace ingot
