// What each route does. They throw Error, which the server words in the route's protocol.
#pragma once

#include "api/fields.h"
#include "server/http.h"
#include "server/model_pool.h"

namespace ingot::server {

struct Exchange {
  const HttpRequest& http;
  Fields body;
  ModelPool& models;
  std::string key_digest;  // of the client's API key

  std::shared_ptr<ServedModel> model() const { return models.acquire(body.text("model")); }
  // Cached prompts are shared only between requests with the same key and cache_salt.
  uint64_t cache_scope() const;
  // Nothing, if the request leaves them to the server.
  std::optional<std::vector<AdapterChoice>> adapters() const;
};

struct Failure {
  int status = 500;
  std::string message;
  bool overflow = false;  // of the context
};

Failure failure_of(const std::exception& error);
HttpResponse json_response(const Json& body, int status = 200);

Json openai_error(const Failure& failure);
HttpResponse openai_chat(const Exchange& exchange);
HttpResponse openai_completions(const Exchange& exchange);
HttpResponse openai_responses(const Exchange& exchange);

Json anthropic_error(const Failure& failure);
HttpResponse anthropic_messages(const Exchange& exchange);
HttpResponse anthropic_count_tokens(const Exchange& exchange);

Json ollama_error(const Failure& failure);
HttpResponse ollama_chat(const Exchange& exchange);
HttpResponse ollama_generate(const Exchange& exchange);

// retrieval.cpp
HttpResponse openai_embeddings(const Exchange& exchange);
HttpResponse ollama_embed(const Exchange& exchange);
HttpResponse rerank_documents(const Exchange& exchange);

// adapters.cpp
HttpResponse list_adapters(const Exchange& exchange);

// catalogue.cpp
HttpResponse list_models(const Exchange& exchange);
HttpResponse describe_model(const Exchange& exchange);
HttpResponse ollama_tags(const Exchange& exchange);
HttpResponse ollama_loaded(const Exchange& exchange);
HttpResponse ollama_show(const Exchange& exchange);
HttpResponse ollama_version(const Exchange& exchange);
HttpResponse tokenize(const Exchange& exchange);
HttpResponse detokenize(const Exchange& exchange);
HttpResponse tokenizer_info(const Exchange& exchange);

}  // namespace ingot::server
