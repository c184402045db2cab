// Finds the document to run, and checks the GGUF that holds its tensors.
#include "model/keramos/keramos.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "model/keramos/lowering.h"

namespace ingot::keramos {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kArchitectures[] = {"paperkiln", "llama",   "mistral", "qwen2", "qwen3",
                                               "gpt2",      "gptneox", "gemma3",  "mamba"};

const Json& member(const Json& object, std::string_view key) {
  static const Json kAbsent;
  const Json* value = find_member(object, key);
  return value != nullptr ? *value : kAbsent;
}

// The order of members does not matter.
bool are_equal(const Json& a, const Json& b) {
  if (a.is_array() && b.is_array()) return std::equal(a.begin(), a.end(), b.begin(), b.end(), are_equal);
  if (!a.is_object() || !b.is_object()) return a == b;
  const auto is_in_b = [&](const auto& item) {
    return b.contains(item.first) && are_equal(item.second, b[item.first]);
  };
  return a.size() == b.size() && std::ranges::all_of(a.get_ref<const Json::object_t&>(), is_in_b);
}

// These judge the embedded document, even when another is read in its place.
void check_embedded(const Json& metadata, const std::string& text, const fs::path& sidecar) {
  const Json document = parse_json(text, "paperkiln.ir");
  const Json& version = member(metadata, "paperkiln.ir_version");
  if (!version.is_number_integer() || version != member(document, "ir_version")) {
    refuse(24, "paperkiln.ir_version is {}, which is not the document's", shown(version));
  }
  const Json& stated = member(metadata, "paperkiln.ir_sha256");
  if (const std::string actual = digest(document); !stated.is_null() && (actual.empty() || stated != Json(actual))) {
    refuse(30, "paperkiln.ir_sha256 is not the digest of the document");
  }
  const Json& architecture = member(metadata, "general.architecture");
  if (!architecture.is_string() || std::ranges::count(kArchitectures, architecture.get<std::string>()) == 0) {
    refuse(38, "a file with a document cannot have the architecture {}", shown(architecture));
  }
  if (fs::exists(sidecar) && !are_equal(without_prose(read_json_file(sidecar)), without_prose(document))) {
    refuse(29, "{} differs from the document in the file", sidecar.string());
  }
}

void check_shared_layers(const Json& document, const Json& metadata) {
  const Json& layers = member(member(document["block"], "weight_index"), "per_layer");
  if (layers.is_null()) return;
  const size_t stored = layers.get<std::set<int>>().size();
  if (member(metadata, "general.architecture") != "paperkiln" || member(metadata, "paperkiln.block_count") != stored) {
    refuse(27, "weight_index needs the architecture paperkiln, and a paperkiln.block_count of {}", stored);
  }
}

void check_state_tokens(const Json& document, const Json& metadata) {
  const Json& count = member(metadata, "paperkiln.state_tokens.k");
  const auto has_states = [](const Json& node) { return Entry(node, 0).has("state_weight"); };
  const bool declared = !count.is_null() && count != 0;
  if (declared != std::ranges::any_of(document["embed"]["nodes"], has_states) || (declared && !is_integer(count, 1))) {
    refuse(28, "paperkiln.state_tokens.k and an embedding's 'state_weight' need each other");
  }
  if (!declared) return;
  if (member(metadata, "general.architecture") != "paperkiln")
    refuse(28, "state tokens need the architecture paperkiln");
  const Json& tokens = member(metadata, "tokenizer.ggml.tokens");
  if (!tokens.is_array() || document["model"]["vocab"] != tokens.size())
    refuse(28, "state tokens must follow the vocabulary");
  for (const auto& [role, marker] :
       {std::pair{"eot", "<|endoftext|>"}, {"user", "<|user|>"}, {"assistant", "<|assistant|>"}}) {
    const Json& id = member(member(member(document, "tokenizer"), "specials"), role);
    if (!is_integer(id, 0) || id >= tokens.size() || tokens[id.get<int>()] != marker) {
      refuse(28, "tokenizer.specials must give '{}' the id of {}", role, marker);
    }
  }
  if (const Json& text = member(metadata, "paperkiln.chat_template"); !text.is_null()) {
    const Json record = text.is_string() ? parse_json(text.get<std::string>(), "paperkiln.chat_template") : Json();
    if (member(record, "name") != "paperkiln" || member(record, "version") != 1) {
      refuse(28, "state tokens need the chat template paperkiln/1");
    }
  }
}

Blueprint compile_text(const std::string& text, const Checkpoint& checkpoint) {
  const Json document = parse_document(text);
  check_structure(document);
  check_shared_layers(document, checkpoint.config);
  check_state_tokens(document, checkpoint.config);
  return lower(document, checkpoint);
}

}  // namespace

std::optional<Blueprint> compile(const Checkpoint& checkpoint, const std::optional<fs::path>& architecture) {
  if (architecture && architecture->extension() != ".json") return std::nullopt;
  if (checkpoint.format != Checkpoint::Format::kGguf) {
    if (architecture) fail("a keramos document needs a GGUF file");
    return std::nullopt;
  }
  const fs::path sidecar = fs::path(checkpoint.path).replace_extension(".ir.json");
  const Json& embedded = member(checkpoint.config, "paperkiln.ir");
  if (!embedded.is_null() && !embedded.is_string()) refuse(1, "paperkiln.ir must be a string");
  if (embedded.is_string()) {
    if (!architecture) parse_document(embedded.get<std::string>());  // its own faults come first
    check_embedded(checkpoint.config, embedded.get<std::string>(), sidecar);
    if (!architecture) return compile_text(embedded.get<std::string>(), checkpoint);
  }
  if (!architecture && !fs::exists(sidecar)) return std::nullopt;
  const fs::path file = architecture.value_or(sidecar);
  return within(file.string(), [&] { return compile_text(read_text_file(file), checkpoint); });
}

}  // namespace ingot::keramos
