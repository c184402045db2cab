// Embedding texts, and scoring documents against a query. The classes only build requests, which a server can add to an
// engine that others share; the functions at the end run a whole batch. Users' text never becomes control tokens.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/model.h"

namespace ingot {

struct EmbeddingOptions {
  std::optional<std::string> prompt;  // goes before each text, in place of the model's default: see Purpose::prompts
  bool truncate = false;              // cut a text that is longer than the context, which is otherwise an error
  std::optional<int> dimensions;      // keep only the first few, for a model that was trained for that
};

struct RerankOptions {
  std::optional<std::string> prompt;  // the instruction, in place of the model's default
  bool truncate = false;              // cut a document that does not fit beside the query
};

// Making either of these loads the weights, and throws if the model is for something else. Their methods are safe on
// many threads. A request calls `on_result` once, inside Engine::step, unless it fails; its `on_end` is the caller's.
class Embedder {
 public:
  using OnResult = std::function<void(std::vector<float> embedding)>;

  explicit Embedder(Model& model);

  Request request(std::string_view text, const EmbeddingOptions& options, OnResult on_result) const;
  // The tokens are used as they are, with no prompt or special token added, and are never cut.
  Request request(std::vector<Token> tokens, const EmbeddingOptions& options, OnResult on_result) const;

 private:
  Purpose purpose_;
  Tokenizer tokenizer_;
  Engine::Limits limits_;
};

class Reranker {
 public:
  using OnResult = std::function<void(float relevance)>;

  explicit Reranker(Model& model);

  Request request(std::string_view query, std::string_view document, const RerankOptions& options,
                  OnResult on_result) const;

 private:
  EncodedPair encode(std::string_view query, std::string_view document, const RerankOptions& options) const;

  Purpose purpose_;
  Tokenizer tokenizer_;
  // A model that reads left to right has one of these two. For any other, the tokenizer lays out the pair.
  std::optional<std::string> pattern_;  // a GGUF's, with {query} and {document} in it
  std::optional<ChatTemplate> chat_template_;
  int token_types_;
  int context_ = 0;
};

// In the order of the inputs.
std::vector<std::vector<float>> embed(Model& model, std::span<const std::string> texts,
                                      const EmbeddingOptions& options = {});
std::vector<float> rerank(Model& model, std::string_view query, std::span<const std::string> documents,
                          const RerankOptions& options = {});

}  // namespace ingot
