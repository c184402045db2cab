#include "model/blueprint.h"

#include <algorithm>
#include <limits>

#include "base/embedded_file.h"
#include "base/error.h"
#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "model/functions/functions.h"
#include "model/keramos/keramos.h"
#include "model/library.h"

namespace ingot {

std::span<const EmbeddedFile> bundled_documents();

const std::vector<language::Document>& document_library() {
  static const std::vector<language::Document> kLibrary = [] {
    std::vector<language::Document> documents;
    for (const EmbeddedFile& file : bundled_documents())
      documents.push_back(language::parse_document(file.text, file.name));
    return documents;
  }();
  return kLibrary;
}

namespace {

using language::Document;

const Document& find_document(const Checkpoint& checkpoint) {
  const bool is_gguf = checkpoint.format == Checkpoint::Format::kGguf;
  const std::string_view key = is_gguf ? "general.architecture" : "model_type";
  const Json* family = find_member(checkpoint.config, key);
  if (family == nullptr || !family->is_string()) fail("it has no {} to name its family", key);
  std::vector<std::string_view> known;
  for (const Document& document : document_library()) {
    for (const Document::Match& match : document.matches) {
      if (match.field != (is_gguf ? "gguf" : "model_type")) continue;
      if (match.value == family->get<std::string>()) return document;
      known.push_back(match.value);
    }
  }
  fail("unknown model family {} (its {}). Ingot knows {}; --architecture adds another", json_text(*family), key,
       joined(known));
}

// No token or position may reach the end of a table that it indexes.
void fit_to_tables(Blueprint& blueprint) {
  blueprint.vocabulary = std::numeric_limits<int>::max();
  for (const Node& node : blueprint.graph.nodes) {
    const auto* embed = std::get_if<Embed>(&node.op);
    if (embed == nullptr) continue;
    int& position_limit = blueprint.bidirectional && embed->axis > 0 ? blueprint.token_types : blueprint.max_context;
    int& limit = embed->index == Embed::Index::kToken ? blueprint.vocabulary : position_limit;
    limit = std::min<int64_t>(limit, blueprint.graph.weights[embed->table].rows());
  }
}

// Which of its three outputs a document has set.
std::pair<Purpose::Task, ValueId> read_output(const language::Interpreter& interpreter) {
  using enum Purpose::Task;
  for (const auto& [task, name] : {std::pair{kEmbed, "embedding"}, std::pair{kRerank, "relevance"}}) {
    if (const auto output = interpreter.global(name); output.exists()) {
      if (interpreter.global("logits").exists()) fail("it sets both 'logits' and '{}'", name);
      return {task, output.as<language::Activation>().id};
    }
  }
  return {kGenerate, interpreter.global("logits").as<language::Activation>().id};
}

Purpose read_purpose(const language::Interpreter& interpreter, Purpose::Task task) {
  if (task == Purpose::Task::kGenerate) return {};
  Purpose purpose{.task = task,
                  .pooling = pooling_named(interpreter.global("pooling").as<std::string>()),
                  .normalized = interpreter.global("normalized").is_true()};
  if (const auto prompts = interpreter.global("prompts"); prompts.exists()) {
    for (const auto& [name, prompt] : prompts.as<language::Dictionary>().entries) {
      if (prompt.exists()) purpose.prompts[name] = prompt.as<std::string>();
    }
  }
  if (const auto name = interpreter.global("default_prompt"); name.exists()) {
    purpose.default_prompt = purpose.prompt_named(name.as<std::string>());
  }
  return purpose;
}

void check(const Blueprint& blueprint) {
  const int outputs = blueprint.graph.output_width();
  if (blueprint.max_context <= 0) fail("its context cannot be {} tokens", blueprint.max_context);
  if (blueprint.purpose.task == Purpose::Task::kGenerate && outputs > blueprint.vocabulary) {
    fail("it has {} logits but only {} embeddings", outputs, blueprint.vocabulary);
  }
  if (blueprint.purpose.task == Purpose::Task::kRerank && outputs != 1) {
    fail("it is a classifier with {} labels, but a reranker gives one score", outputs);
  }
}

Blueprint run_document(const Document& document, const Checkpoint& checkpoint, Role role,
                       const language::Hooks& hooks) {
  GraphBuilder builder;
  Binding binding(checkpoint);
  language::Interpreter interpreter(document_library(), builder);
  language::define_basic_functions(interpreter);
  language::define_tensor_functions(interpreter, binding);
  language::define_op_functions(interpreter);
  language::define_mixer_functions(interpreter);
  const auto audit_config = language::define_config(interpreter, checkpoint);
  interpreter.define("bidirectional", false);
  interpreter.define("drafting", role == Role::kHead);
  if (hooks.before) hooks.before(interpreter);
  interpreter.run(document);
  audit_config();
  if (role != Role::kHead) binding.audit();

  Blueprint blueprint{.family = std::filesystem::path(document.file).stem().string()};
  within(document.file, [&] {
    const auto [task, output] = read_output(interpreter);
    std::optional<ValueId> hidden;
    if (const auto value = interpreter.global("hidden"); value.exists() && role != Role::kAlone)
      hidden = value.as<language::Activation>().id;
    blueprint.graph = std::move(builder).finish(output, hidden);
    blueprint.purpose = read_purpose(interpreter, task);
    blueprint.max_context = interpreter.global("context").integer();
    blueprint.bidirectional = interpreter.global("bidirectional").is_true();
    if (const auto length = interpreter.global("stretch_after"); length.exists())
      blueprint.stretch_after = length.integer();
  });
  blueprint.sources = binding.sources();
  blueprint.sources.is_gguf = checkpoint.format == Checkpoint::Format::kGguf;
  blueprint.sources.views = std::move(interpreter.views);
  for (const Document::Match& match : document.matches) {
    if (match.field == "gguf") blueprint.sources.gguf_architectures.push_back(match.value);
  }
  const int context = blueprint.max_context;
  fit_to_tables(blueprint);
  if (role == Role::kHead) blueprint.max_context = context;  // the position that it looks up is a token
  check(blueprint);
  if (hooks.after) hooks.after(interpreter, binding, blueprint);
  return blueprint;
}

}  // namespace

Blueprint compile_blueprint(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture,
                            Role role) {
  std::optional<Blueprint> described = within(checkpoint.path.string(), [&] {
    std::optional<Blueprint> blueprint = keramos::compile(checkpoint, architecture);
    if (blueprint) fit_to_tables(*blueprint);
    if (blueprint) check(*blueprint);
    return blueprint;
  });
  if (described) return std::move(*described);
  return language::run_family_document(checkpoint, architecture, role, {});
}

Blueprint language::run_family_document(const Checkpoint& checkpoint,
                                        const std::optional<std::filesystem::path>& architecture, Role role,
                                        const Hooks& hooks) {
  std::optional<Document> own;
  if (architecture) own = language::parse_document(read_prose_file(*architecture), architecture->string());
  return within(checkpoint.path.string(),
                [&] { return run_document(own ? *own : find_document(checkpoint), checkpoint, role, hooks); });
}

}  // namespace ingot
