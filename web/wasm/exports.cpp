// What the worker calls beside the C API. A text that one of these gives lasts until the next.
#include "base/json.h"
#include "base/sha256.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/hub/selection.h"
#include "library/boundary.h"

#ifdef __wasm32__
static_assert(sizeof(ingot_result) == 13 * sizeof(uint32_t), "web/module/jobs.js reads it as words");
#endif

using namespace ingot;
using library::produce;

namespace {

const char* kept(const Json& value) {
  static std::string text;
  return (text = json_text(value)).c_str();
}

Json files_of(const Json& request) {
  hub::Listing listing;
  for (const std::string name : request.at("files")) listing.add(name, {.git_id = std::string(40, '0')});
  const std::filesystem::path folder = request.at("folder").get<std::string>();
  Json files = Json::array();
  struct IndexIsMissing {};
  const auto need = [&](const std::string& file) {
    files.push_back(file);
    if (file.ends_with(".index.json") && !std::filesystem::exists(folder / file)) throw IndexIsMissing();
  };
  try {
    const std::filesystem::path path =
        hub::gather_files(listing, {request.at("name"), request.at("tag")}, Checkpoint::Parts::kAll, folder, need);
    std::erase_if(files.get_ref<Json::array_t&>(),
                  [](const Json& file) { return is_projector(file.get<std::string>()); });
    return {{"files", files}, {"path", path.string()}};
  } catch (const IndexIsMissing&) {
    return {{"files", files}};
  }
}

}  // namespace

extern "C" {

ingot_status ingot_begin_turn(ingot_model* model, ingot_model** same) {
  return produce(same, [&] { return model->served->begin_turn(), model; });
}

// Gives the model, if it has more to do.
ingot_status ingot_end_turn(ingot_model* model, ingot_model** busy) {
  return produce(busy, [&] { return model->served->end_turn() ? model : nullptr; });
}

ingot_status ingot_describe(ingot_model* model, const char** json) {
  return produce(json, [&] {
    const ServedModel& served = *model->served;
    return kept({{"device", served.device()}, {"hardware", served.hardware()}, {"context", served.context()}});
  });
}

// The repository and the tag of a Hugging Face name, or null for anything else.
ingot_status ingot_hub_name(const char* text, const char** json) {
  return produce(json, [&] {
    const std::optional<hub::ModelName> name = hub::ModelName::parse(text);
    return kept(name ? Json{{"repository", name->repository}, {"tag", name->tag}} : Json());
  });
}

// The names to ask a server for: a GGUF's shards, or for "" what a folder may hold.
ingot_status ingot_likely_files(const char* name, const char** json) {
  return produce(json, [&] {
    const std::optional<ShardName> shard = ShardName::parse(name);
    if (!shard) return kept(*name == '\0' ? hub::usual_files() : std::vector<std::string>{name});
    Json names = Json::array();
    for (int index = 0; index < shard->count; ++index) names.push_back(shard->of_shard(index));
    return kept(names);
  });
}

// Of a repository's `files`, those that the model needs. They come with the `path` to open, unless one of them must be
// in `folder` before the rest can be known.
ingot_status ingot_needed_files(const char* request, const char** json) {
  return produce(json, [&] { return kept(files_of(parse_json(request, "the listing"))); });
}

ingot_status ingot_start_hash(Hasher** hasher) {
  return produce(hasher, [] { return new Hasher; });
}

void ingot_hash(Hasher* hasher, const char* bytes, size_t size) { hasher->add({bytes, size}); }

ingot_status ingot_finish_hash(Hasher* hasher, const char** json) {
  return produce(json, [&] { return kept(std::unique_ptr<Hasher>(hasher)->finish()); });
}
}
