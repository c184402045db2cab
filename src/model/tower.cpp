#include "model/tower.h"

#include <algorithm>

#include "base/error.h"
#include "base/folder.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/gguf_names.h"
#include "model/functions/functions.h"
#include "model/library.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using namespace language;

constexpr int kMaxSide = 4096;

bool is_gguf(const Checkpoint& checkpoint) { return checkpoint.format == Checkpoint::Format::kGguf; }

std::string text_of(const Checkpoint& checkpoint, std::string_view key) {
  const Json* value = find_member(checkpoint.config, key);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

std::string family_of(const Checkpoint& model) {
  return text_of(model, is_gguf(model) ? "general.architecture" : "model_type");
}

bool matches(const Document& document, std::string_view field, std::string_view value) {
  return std::ranges::any_of(document.matches,
                             [&](const auto& match) { return match.field == field && match.value == value; });
}

// Null if the family has no tower.
const Document* document_for(const Checkpoint& model) {
  const auto found = std::ranges::find_if(
      document_library(), [&](const auto& document) { return matches(document, "vision", family_of(model)); });
  return found == document_library().end() ? nullptr : &*found;
}

// A whole image is one step, so a layer's keys are dead once it has run, and the next layer's can take their place.
void share_caches(Graph& graph) {
  const std::vector<CacheSlot> own = std::exchange(graph.caches, {});
  for (Node& node : graph.nodes) {
    auto* attention = std::get_if<Attention>(&node.op);
    if (attention == nullptr) continue;
    const CacheSlot& slot = own[attention->cache];
    if (graph.caches.empty()) graph.caches = {slot};
    const auto shape = [](const CacheSlot& of) { return std::tie(of.heads, of.key_width, of.value_width, of.window); };
    if (shape(slot) != shape(graph.caches[0])) fail("a tower's layers must all attend alike");
    attention->cache = 0;
  }
  graph.page_table_windows.resize(graph.caches.size());
}

Graph stage(GraphBuilder builder, const Object& output, int64_t input_width, int64_t cells) {
  Graph graph = std::move(builder).finish(output.as<Activation>().id);
  for (const Node& node : graph.nodes) {
    const auto* embed = std::get_if<Embed>(&node.op);
    if (embed == nullptr) continue;
    const Tensor& table = graph.weights[embed->table];
    if (embed->index == Embed::Index::kToken ? table.columns() != input_width
                                             : embed->axis != 2 || table.rows() != cells) {
      fail("tensor {} has shape [{}], which does not fit {} cells and rows of {}", table.name, joined(table.shape),
           cells, input_width);
    }
  }
  share_caches(graph);
  return graph;
}

class Settings {
 public:
  explicit Settings(Object image) : image_(std::move(image)) {}

  Object operator[](const std::string& key) const {
    const auto& entries = image_.as<Dictionary>().entries;
    return entries.contains(key) ? entries.at(key) : Object(Missing{"image." + key});
  }

  int count(const std::string& key, int most) const {
    const int value = (*this)[key].integer();
    require_between(formatted("an image's {}", key), value, 1, most);
    return value;
  }

  std::array<float, 3> colours(const std::string& key) const {
    const std::vector<float> values = (*this)[key].floats();
    if (values.size() != 3) fail("an image's {} needs 3 values, not {}", key, values.size());
    return {values[0], values[1], values[2]};
  }

 private:
  Object image_;
};

// An mmproj file knows nothing of the vocabulary, so the model's own GGUF is searched.
Token placeholder_in(const Checkpoint& model, const Settings& image) {
  if (const Json* tokens = find_member(model.config, "tokenizer.ggml.tokens");
      tokens != nullptr && tokens->is_array()) {
    const auto found = std::find(tokens->begin(), tokens->end(), Json(image["placeholder"].as<std::string>()));
    if (found != tokens->end()) return found - tokens->begin();
  }
  return image["placeholder_id"].integer();
}

Tower read_settings(const Settings& image, const Checkpoint& model) {
  Tower tower{
      .patch = image.count("patch", 64),
      .block = image.count("block", 16),
      .grid = image.count("grid", 1024),
      .filter = image["filter"].as<std::string>() == "bilinear" ? ImageFilter::kBilinear : ImageFilter::kBicubic,
      .mean = image.colours("mean"),
      .deviation = image.colours("deviation"),
      .marker = image["marker"].as<std::string>(),
      .before = image["before"].as<std::string>(),
      .after = image["after"].as<std::string>(),
      .placeholder = placeholder_in(model, image),
      .bidirectional = image["bidirectional"].is_true(),
      .grid_positions = image["grid_positions"].is_true()};
  for (const float deviation : tower.deviation) require_between("an image's deviation", deviation, 1e-6F, 1e6F);
  if (image["side"].exists()) {
    tower.side = image.count("side", kMaxSide);
    if (*tower.side % (tower.patch * tower.block) != 0) fail("a side of {} is no whole number of tokens", *tower.side);
  } else {
    tower.most_pixels = image.count("most_pixels", std::numeric_limits<int>::max());
    tower.least_pixels = image.count("least_pixels", tower.most_pixels);
  }
  return tower;
}

}  // namespace

std::optional<fs::path> find_tower(const Checkpoint& model) {
  if (document_for(model) == nullptr) return std::nullopt;
  // A checkpoint that has been stripped of its tower often keeps the config.
  const auto is_of_tower = [](const auto& tensor) { return tensor.first.find("patch_embed") != std::string::npos; };
  if (!is_gguf(model))
    return std::ranges::any_of(model.tensors, is_of_tower) ? std::optional(model.path) : std::nullopt;
  // Repositories keep a split model in a folder that is named for its type, and the mmproj file above that.
  const fs::path own = fs::absolute(model.path).parent_path();
  const bool is_below = model.path.filename().string().find("-" + own.filename().string()) != std::string::npos;
  for (const fs::path& folder : {own, is_below ? own.parent_path() : own}) {
    std::vector<std::string> names;
    std::error_code unreadable;
    for (const fs::path& file : list_folder(folder, unreadable)) names.push_back(file.filename().string());
    if (const auto name = projector_for(model.path.filename().string(), names)) return folder / *name;
  }
  return std::nullopt;
}

Tower language::run_tower_document(const Checkpoint& tower, const Checkpoint& model, const TowerHook& after) {
  const Document* document = document_for(model);
  if (document == nullptr) fail("Ingot has no vision tower for the family {}", family_of(model));
  if (is_gguf(tower) && !matches(*document, "projector", text_of(tower, "clip.projector_type"))) {
    fail("its clip.projector_type is '{}', which is not that of {}", text_of(tower, "clip.projector_type"),
         family_of(model));
  }
  GraphBuilder builder;
  Binding binding(tower);
  Interpreter interpreter(document_library(), builder);
  define_basic_functions(interpreter);
  define_tensor_functions(interpreter, binding);
  define_op_functions(interpreter);
  const auto audit_config = define_config(interpreter, tower);
  interpreter.define("bidirectional", false);  // of the text model, whose config this is too
  interpreter.define("newline", std::string("\n"));
  interpreter.run(*document);
  audit_config();
  binding.audit();

  Tower result = read_settings(Settings(interpreter.global("image")), model);
  const int patch = result.patch, block = result.block;
  result.patches = stage(builder, interpreter.global("features"), 3 * patch * patch + 2, result.grid * result.grid);
  result.merger =
      stage(builder, interpreter.global("embedding"), int64_t{block} * block * result.patches.output_width(), 0);
  if (after) after(interpreter, binding);
  return result;
}

Tower compile_tower(const Checkpoint& tower, const Checkpoint& model, int width) {
  return within(tower.path.string(), [&] {
    Tower result = run_tower_document(tower, model, {});
    if (result.merger.output_width() != width) {
      fail("its vision tower is for a model that is {} wide, and this one is {}", result.merger.output_width(), width);
    }
    return result;
  });
}

}  // namespace ingot
