#include "api/embeddings.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/error.h"
#include "checkpoint/checkpoint.h"

namespace ingot {
namespace {

using Pooling = Purpose::Pooling;

constexpr std::string_view kQuery = "{query}", kDocument = "{document}";

const Purpose& purpose_for(const Model& model, Purpose::Task task) {
  model.blueprint().purpose.require(task);
  return model.blueprint().purpose;
}

// Gives `on_pooled` one output for the whole of the tokens.
Request pooling_request(std::vector<Token> tokens, Pooling pooling, Embedder::OnResult on_pooled) {
  const int last = static_cast<int>(tokens.size()) - 1;
  Request request{.prompt = std::move(tokens), .max_tokens = 0, .first_output = pooling == Pooling::kLast ? last : 0};
  request.on_output = [=, on_pooled = std::move(on_pooled), pooled = std::vector<double>()](
                          int position, std::span<const float> output) mutable {
    if (pooled.empty()) {
      pooled.assign(output.begin(), output.end());
    } else if (pooling != Pooling::kFirst) {
      std::ranges::transform(pooled, output, pooled.begin(), [&](double so_far, double value) {
        return pooling == Pooling::kMax ? std::max(so_far, value) : so_far + (value - so_far) / (position + 1);
      });
    }
    if (position == last) on_pooled({pooled.begin(), pooled.end()});
  };
  return request;
}

void normalize(std::span<float> values) {
  constexpr double kShortest = 1e-12;  // as in PyTorch
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double length = std::max(std::sqrt(squares), kShortest);
  for (float& value : values) value = static_cast<float>(value / length);
}

// Drops the end of a text's own tokens until all fit. `frame` is what the same input comes to without the text, so the
// tokens that both end with are not the text's.
void truncate(EncodedPair& encoded, std::span<const Token> frame, int context) {
  const int64_t excess = std::ssize(encoded.tokens) - context;
  if (excess <= 0 || std::ssize(frame) >= context) return;
  const auto closing = std::ranges::mismatch(frame | std::views::reverse, encoded.tokens | std::views::reverse).in1;
  const int64_t kept = context - (frame.end() - closing.base());
  for (std::vector<int32_t>* list : {&encoded.tokens, &encoded.type_ids}) {
    if (!list->empty()) list->erase(list->begin() + kept, list->begin() + kept + excess);
  }
}

MarkedText filled(std::string_view pattern, std::string_view query, std::string_view document) {
  MarkedText result;
  while (true) {
    const size_t at = std::min(pattern.find(kQuery), pattern.find(kDocument));
    result.text += pattern.substr(0, at);
    if (at == std::string_view::npos) return result;
    const bool is_query = pattern.substr(at).starts_with(kQuery);
    const size_t begin = result.text.size();
    result.text += is_query ? query : document;
    result.untrusted.push_back({begin, result.text.size()});
    pattern.remove_prefix(at + (is_query ? kQuery : kDocument).size());
  }
}

// The roles are those of sentence-transformers.
MarkedText rendered(const ChatTemplate& chat_template, std::string_view instruction, std::string_view query,
                    std::string_view document) {
  Json messages = Json::array();
  if (!instruction.empty()) messages.push_back({{"role", "system"}, {"content", instruction}});
  messages.push_back({{"role", "query"}, {"content", query}});
  messages.push_back({{"role", "document"}, {"content", document}});
  return chat_template.render({{"messages", std::move(messages)}});
}

// Few requests wait at a time, so that a long batch does not hold all its tokens at once.
void run_batch(Engine& engine, std::string_view noun, size_t count, const std::function<Request(size_t)>& request_for) {
  constexpr int kMostWaiting = 256;
  std::vector<Engine::RequestId> ids;
  size_t ended = 0;
  std::exception_ptr error;
  const auto add_next = [&] {
    Request request = request_for(ids.size());
    request.on_end = [&](const Outcome& outcome) {
      ++ended;
      if (outcome.error) error = outcome.error;
    };
    ids.push_back(engine.add(std::move(request)));
  };
  try {
    while (ended < count) {
      while (ids.size() < count && engine.waiting() < kMostWaiting) {
        within(formatted("{} {}", noun, ids.size() + 1), add_next);
      }
      engine.step();
      if (error) std::rethrow_exception(error);
    }
  } catch (...) {
    for (const Engine::RequestId id : ids) engine.cancel(id);
    throw;
  }
}

}  // namespace

Embedder::Embedder(Model& model)
    : purpose_(purpose_for(model, Purpose::Task::kEmbed)),
      tokenizer_(model.tokenizer()),
      limits_(model.engine().limits()) {}

Request Embedder::request(std::string_view text, const EmbeddingOptions& options, OnResult on_result) const {
  const std::string prompt = options.prompt.value_or(purpose_.default_prompt);
  EncodedPair encoded{tokenizer_.encode(prompt + std::string(text), {.parse_special = false})};
  if (options.truncate) truncate(encoded, tokenizer_.encode(""), limits_.context);
  return request(std::move(encoded.tokens), options, std::move(on_result));
}

Request Embedder::request(std::vector<Token> tokens, const EmbeddingOptions& options, OnResult on_result) const {
  const int dimensions = options.dimensions.value_or(limits_.output_width);
  require_between("dimensions", dimensions, 1, limits_.output_width);
  const auto finish = [dimensions, normalized = purpose_.normalized,
                       on_result = std::move(on_result)](std::vector<float> embedding) {
    embedding.resize(dimensions);
    if (normalized) normalize(embedding);
    on_result(std::move(embedding));
  };
  return pooling_request(std::move(tokens), purpose_.pooling, finish);
}

Reranker::Reranker(Model& model)
    : purpose_(purpose_for(model, Purpose::Task::kRerank)),
      tokenizer_(model.tokenizer()),
      token_types_(model.blueprint().token_types) {
  if (!model.blueprint().bidirectional) {
    const Json* pattern = find_member(model.checkpoint().config, "tokenizer.chat_template.rerank");
    if (pattern != nullptr && pattern->is_string() && !model.options().chat_template) {
      pattern_ = pattern->get<std::string>();
    } else {
      chat_template_ = model.chat_template();
    }
    const std::string sample = pattern_ ? *pattern_ : rendered(*chat_template_, "", kQuery, kDocument).text;
    if (sample.find(kQuery) == std::string::npos || sample.find(kDocument) == std::string::npos) {
      fail("the model's template has no place for the roles query and document: --chat-template gives another");
    }
  }
  context_ = model.engine().limits().context;
}

EncodedPair Reranker::encode(std::string_view query, std::string_view document, const RerankOptions& options) const {
  const std::string prompt = options.prompt.value_or(purpose_.default_prompt);
  if (chat_template_) return {tokenizer_.encode(rendered(*chat_template_, prompt, query, document))};
  if (!pattern_) return tokenizer_.encode_pair(prompt + std::string(query), document);
  if (!prompt.empty()) fail("this model's rerank template has no place for a prompt");
  return {tokenizer_.encode(filled(*pattern_, query, document))};
}

Request Reranker::request(std::string_view query, std::string_view document, const RerankOptions& options,
                          OnResult on_result) const {
  EncodedPair encoded = encode(query, document, options);
  if (options.truncate) truncate(encoded, encode(query, "", options).tokens, context_);
  Request request = pooling_request(std::move(encoded.tokens), purpose_.pooling,
                                    [on_result = std::move(on_result)](const auto& score) { on_result(score[0]); });
  for (const int32_t type : encoded.type_ids) {
    require_between("a token's type", type, 0, token_types_ - 1);
    request.positions.push_back({static_cast<int32_t>(request.positions.size()), type});
  }
  return request;
}

std::vector<std::vector<float>> embed(Model& model, std::span<const std::string> texts,
                                      const EmbeddingOptions& options) {
  const Embedder embedder(model);
  std::vector<std::vector<float>> embeddings(texts.size());
  run_batch(model.engine(), "text", texts.size(), [&](size_t index) {
    return embedder.request(texts[index], options,
                            [&, index](std::vector<float> embedding) { embeddings[index] = std::move(embedding); });
  });
  return embeddings;
}

std::vector<float> rerank(Model& model, std::string_view query, std::span<const std::string> documents,
                          const RerankOptions& options) {
  const Reranker reranker(model);
  std::vector<float> scores(documents.size());
  run_batch(model.engine(), "document", documents.size(), [&](size_t index) {
    return reranker.request(query, documents[index], options, [&, index](float score) { scores[index] = score; });
  });
  return scores;
}

}  // namespace ingot
