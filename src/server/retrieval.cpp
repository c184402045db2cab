// Embeddings and reranking.
#include <algorithm>
#include <bit>
#include <numeric>

#include <openssl/evp.h>

#include "api/reading.h"
#include "api/work.h"
#include "base/error.h"
#include "server/generation.h"

namespace ingot::server {
namespace {

// Returns the count of their tokens.
int64_t run_all(const Exchange& exchange, Work& work, std::vector<Request> requests) {
  int64_t tokens = 0;
  const uint64_t scope = exchange.cache_scope();
  for (Request& request : requests) {
    tokens += request.prompt.size();
    request.cache_scope ^= scope;
    request.adapters = exchange.adapters();
  }
  work.start(std::move(requests));
  work.wait(exchange.http.gone);
  return tokens;
}

// A request's callback, which stores its result once that is on the waiting thread.
template <typename Result>
std::function<void(Result)> store_in(Result& place, const Work& work) {
  return
      [&place, post = work.poster()](Result result) { post([&place, result = std::move(result)] { place = result; }); };
}

struct Embeddings {
  std::string model;
  std::vector<std::vector<float>> vectors;
  int64_t tokens = 0;
};

Embeddings embed_inputs(const Exchange& exchange) {
  const Fields& body = exchange.body;
  body.refuse({"truncate_prompt_tokens", "messages"});
  body.refuse_unless({"normalize", "embd_normalize", "use_activation"}, nullptr);
  body.refuse_unless({"add_special_tokens"}, true);
  const std::vector<Input> inputs = read_inputs(body, "input");
  const EmbeddingOptions options{.truncate = body.flag("truncate").value_or(false),
                                 .dimensions = body.integer("dimensions", 1)};
  const std::shared_ptr<ServedModel> model = exchange.model();
  Embeddings result{model->name(), std::vector<std::vector<float>>(inputs.size())};
  Work work(model);
  std::vector<Request> requests;
  for (const Input& input : inputs) {
    const auto store = store_in(result.vectors[requests.size()], work);
    requests.push_back(
        std::visit([&](const auto& given) { return model->embedder().request(given, options, store); }, input));
  }
  result.tokens = run_all(exchange, work, std::move(requests));
  return result;
}

std::string base64(std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  std::string text((values.size_bytes() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(values.data()),
                  values.size_bytes());
  return text;
}

std::vector<std::string> read_documents(const Fields& body) {
  const Json& list = body.required("documents");
  if (!list.is_array() || list.empty() || !list.front().is_object()) return body.texts("documents");
  std::vector<std::string> documents;
  for (const Fields& document : body.objects("documents")) documents.push_back(document.required_text("text"));
  return documents;
}

}  // namespace

HttpResponse openai_embeddings(const Exchange& exchange) {
  const bool packed = exchange.body.text("encoding_format") == "base64";
  if (!packed) exchange.body.refuse_unless({"encoding_format"}, "float");
  const Embeddings result = embed_inputs(exchange);
  Json data = Json::array();
  for (const std::vector<float>& vector : result.vectors) {
    data.push_back(
        {{"object", "embedding"}, {"index", data.size()}, {"embedding", packed ? Json(base64(vector)) : Json(vector)}});
  }
  const Json usage = {{"prompt_tokens", result.tokens}, {"total_tokens", result.tokens}};
  return json_response({{"object", "list"}, {"model", result.model}, {"data", std::move(data)}, {"usage", usage}});
}

HttpResponse ollama_embed(const Exchange& exchange) {
  const Embeddings result = embed_inputs(exchange);
  return json_response({{"model", result.model}, {"embeddings", result.vectors}, {"prompt_eval_count", result.tokens}});
}

HttpResponse rerank_documents(const Exchange& exchange) {
  const Fields& body = exchange.body;
  body.refuse({"truncate_prompt_tokens", "max_tokens_per_doc", "max_chunks_per_doc", "rank_fields"});
  const std::string query = body.required_text("query");
  const std::vector<std::string> documents = read_documents(body);
  require_between("the length of documents", documents.size(), 1, kMaxBatch);
  const size_t wanted = body.integer("top_n", 1).value_or(documents.size());
  const bool returns_documents = body.flag("return_documents").value_or(false);
  const RerankOptions options{body.text("instruction"), body.flag("truncate").value_or(false)};

  const std::shared_ptr<ServedModel> model = exchange.model();
  std::vector<float> scores(documents.size());
  Work work(model);
  std::vector<Request> requests;
  requests.reserve(documents.size());
  for (const std::string& document : documents) {
    requests.push_back(model->reranker().request(query, document, options, store_in(scores[requests.size()], work)));
  }
  const int64_t tokens = run_all(exchange, work, std::move(requests));

  std::vector<int> order(documents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return scores[index]; });
  order.resize(std::min(wanted, order.size()));
  Json results = Json::array();
  for (const int index : order) {
    results.push_back({{"index", index}, {"relevance_score", scores[index]}});
    if (returns_documents) results.back()["document"] = {{"text", documents[index]}};
  }
  return json_response({{"model", model->name()}, {"results", results}, {"usage", {{"total_tokens", tokens}}}});
}

}  // namespace ingot::server
