// Routes that generate nothing: what the models are, and their tokenizers.
#include "api/reading.h"
#include "base/error.h"
#include "server/generation.h"

namespace ingot::server {
namespace {

std::vector<std::string> capabilities(const ModelCard& card) {
  if (card.task != Purpose::Task::kGenerate) return {card.task == Purpose::Task::kEmbed ? "embedding" : "rerank"};
  std::vector<std::string> names = {"completion"};
  if (card.chats) names.emplace_back("tools");
  if (card.sees) names.emplace_back("vision");
  if (card.reasons) names.emplace_back("thinking");
  return names;
}

// With OpenAI's fields and Anthropic's, which share the route.
Json model_json(const ModelCard& card) {
  return {{"id", card.name},
          {"object", "model"},
          {"created", card.modified},
          {"owned_by", "ingot"},
          {"type", "model"},
          {"display_name", card.name},
          {"created_at", iso_time(card.modified)},
          {"max_model_len", card.context},
          {"capabilities", capabilities(card)},
          {"loaded", card.loaded}};
}

Json ollama_details(const ModelCard& card) {
  return {{"format", card.format}, {"family", card.family}, {"families", Json::array({card.family})}};
}

HttpResponse ollama_list(const Exchange& exchange, bool only_loaded) {
  Json models = Json::array();
  for (const ModelCard& card : exchange.models.cards()) {
    if (only_loaded && !card.loaded) continue;
    models.push_back({{"name", card.name},
                      {"model", card.name},
                      {"modified_at", iso_time(card.modified)},
                      {"size", card.bytes},
                      {"digest", card.version},
                      {"context_length", card.context},
                      {"details", ollama_details(card)}});
  }
  return json_response({{"models", models}});
}

}  // namespace

HttpResponse list_models(const Exchange& exchange) {
  Json data = Json::array();
  for (const ModelCard& card : exchange.models.cards()) data.push_back(model_json(card));
  for (const AdapterOption& adapter : exchange.models.adapters()) {
    Json card = data[0];
    card.update({{"id", adapter.name}, {"display_name", adapter.name}, {"parent", data[0]["id"]}});
    data.push_back(std::move(card));
  }
  return json_response({{"object", "list"}, {"data", data}, {"has_more", false}});
}

HttpResponse describe_model(const Exchange& exchange) {
  const std::string name(exchange.http.path.substr(std::string_view("/v1/models/").size()));
  return json_response(model_json(exchange.models.card(name)));
}

HttpResponse ollama_tags(const Exchange& exchange) { return ollama_list(exchange, false); }

HttpResponse ollama_loaded(const Exchange& exchange) { return ollama_list(exchange, true); }

HttpResponse ollama_show(const Exchange& exchange) {
  const ModelCard card =
      exchange.models.card(exchange.body.text(exchange.body.find("model") != nullptr ? "model" : "name"));
  return json_response(
      {{"modified_at", iso_time(card.modified)},
       {"template", ""},
       {"details", ollama_details(card)},
       {"capabilities", capabilities(card)},
       {"model_info", {{"general.architecture", card.family}, {card.family + ".context_length", card.context}}}});
}

// Clients compare this with the release of Ollama that brought a feature, so it is that of the protocol, and not
// Ingot's.
HttpResponse ollama_version(const Exchange& /*exchange*/) { return json_response({{"version", "0.12.0"}}); }

// vLLM's `prompt` gets special tokens by default, and llama.cpp's `content` does not.
HttpResponse tokenize(const Exchange& exchange) {
  const Fields& body = exchange.body;
  body.refuse({"with_pieces", "return_token_strs", "chat_template"});
  const std::shared_ptr<ServedModel> model = exchange.model();
  const bool is_content = body.find("content") != nullptr;
  const EncodeOptions options{body.flag(is_content ? "add_special" : "add_special_tokens").value_or(!is_content),
                              body.flag("parse_special").value_or(true)};
  const std::vector<Token> tokens =
      body.find("messages") != nullptr
          ? model->prompt(read_openai_chat(body)).tokens
          : model->tokenizer().encode(body.required_text(is_content ? "content" : "prompt"), options);
  return json_response({{"count", tokens.size()}, {"max_model_len", model->context()}, {"tokens", tokens}});
}

HttpResponse detokenize(const Exchange& exchange) {
  const Tokenizer tokenizer = exchange.model()->tokenizer();
  const std::string text = spelled_out(tokenizer, read_tokens(exchange.body.required("tokens"), "tokens"));
  return json_response({{"prompt", text}, {"content", text}});
}

HttpResponse tokenizer_info(const Exchange& exchange) {
  const Tokenizer tokenizer = exchange.model()->tokenizer();
  const auto spelling = [&](std::optional<Token> token) {
    return token ? Json(tokenizer.token_bytes(*token)) : Json();
  };
  return json_response({{"bos_token", spelling(tokenizer.bos())},
                        {"eos_token", spelling(tokenizer.eos())},
                        {"vocab_size", tokenizer.size()}});
}

}  // namespace ingot::server
