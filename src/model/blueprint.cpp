#include "model/blueprint.h"

#include <algorithm>
#include <limits>

#include "base/embedded_file.h"
#include "base/error.h"
#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "model/functions/functions.h"

namespace ingot {

std::span<const EmbeddedFile> bundled_documents();

namespace {

using language::Document;

const std::vector<Document>& library() {
  static const std::vector<Document> kLibrary = [] {
    std::vector<Document> documents;
    for (const EmbeddedFile& file : bundled_documents())
      documents.push_back(language::parse_document(file.text, file.name));
    return documents;
  }();
  return kLibrary;
}

const Document& find_document(const Checkpoint& checkpoint) {
  const bool is_gguf = checkpoint.format == Checkpoint::Format::kGguf;
  const std::string_view key = is_gguf ? "general.architecture" : "model_type";
  const Json* family = find_member(checkpoint.config, key);
  if (family == nullptr || !family->is_string()) fail("it has no {} to name its family", key);
  std::vector<std::string_view> known;
  for (const Document& document : library()) {
    for (const Document::Match& match : document.matches) {
      if (match.field != (is_gguf ? "gguf" : "model_type")) continue;
      if (match.value == family->get<std::string>()) return document;
      known.push_back(match.value);
    }
  }
  fail("unknown model family {} (its {}). Ingot knows {}; --architecture adds another", json_text(*family), key,
       joined(known));
}

// The fewest rows of any table with this index, which no token or position may reach.
int table_rows(const Graph& graph, Embed::Index index) {
  int64_t rows = std::numeric_limits<int>::max();
  for (const Node& node : graph.nodes) {
    const auto* embed = std::get_if<Embed>(&node.op);
    if (embed != nullptr && embed->index == index && embed->axis == 0)
      rows = std::min(rows, graph.weights[embed->table].rows());
  }
  return rows;
}

Blueprint run_document(const Document& document, const Checkpoint& checkpoint) {
  GraphBuilder builder;
  Binding binding(checkpoint);
  language::Interpreter interpreter(library(), builder);
  language::define_basic_functions(interpreter);
  language::define_tensor_functions(interpreter, binding);
  language::define_op_functions(interpreter);
  language::define_mixer_functions(interpreter);
  const auto audit_config = language::define_config(interpreter, checkpoint);
  interpreter.run(document);
  audit_config();
  binding.audit();

  Blueprint blueprint{.family = std::filesystem::path(document.file).stem().string()};
  within(document.file, [&] {
    blueprint.graph = std::move(builder).finish(interpreter.global("logits").as<language::Activation>().id);
    blueprint.max_context = interpreter.global("context").integer();
    blueprint.bidirectional = interpreter.global("bidirectional").is_true();
    if (const auto length = interpreter.global("stretch_after"); length.exists())
      blueprint.stretch_after = length.integer();
  });
  blueprint.vocabulary = table_rows(blueprint.graph, Embed::Index::kToken);
  blueprint.max_context = std::min(blueprint.max_context, table_rows(blueprint.graph, Embed::Index::kPosition));
  if (blueprint.max_context <= 0) fail("its context cannot be {} tokens", blueprint.max_context);
  if (blueprint.graph.output_width() > blueprint.vocabulary) {
    fail("it has {} logits but only {} embeddings", blueprint.graph.output_width(), blueprint.vocabulary);
  }
  return blueprint;
}

}  // namespace

Blueprint compile_blueprint(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture) {
  std::optional<Document> own;
  if (architecture) own = language::parse_document(read_text_file(*architecture), architecture->string());
  return within(checkpoint.path.string(),
                [&] { return run_document(own ? *own : find_document(checkpoint), checkpoint); });
}

}  // namespace ingot
