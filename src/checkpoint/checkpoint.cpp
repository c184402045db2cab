// Finds out what a path holds, and opens it.
#include "checkpoint/checkpoint.h"

#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/folder.h"
#include "checkpoint/gguf.h"
#include "checkpoint/gguf_names.h"
#include "checkpoint/packed_tensors.h"
#include "checkpoint/rdrr.h"
#include "checkpoint/safetensors.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

// A split GGUF counts once.
std::set<std::string> files_ending(const fs::path& folder, std::initializer_list<std::string_view> endings) {
  std::set<std::string> names;
  for (const fs::path& file : list_folder(folder)) {
    const std::string name = file.filename().string();
    for (const std::string_view ending : endings) {
      if (name.ends_with(ending) && !name.starts_with('.')) names.insert(first_shard_name(name));
    }
  }
  return names;
}

[[noreturn]] void refuse_pickle(const fs::path& path) {
  fail("{} is a pickle, which can run code and is never read: convert it to safetensors", path.string());
}

Tensors read_folder_weights(const fs::path& folder) {
  if (fs::exists(folder / kSafetensorsFile)) return read_safetensors(folder / kSafetensorsFile);
  if (fs::exists(folder / kSafetensorsIndex)) return read_sharded_safetensors(folder / kSafetensorsIndex);
  const auto files = files_ending(folder, {".safetensors"});
  if (files.size() == 1 && files.begin()->find("-of-") == std::string::npos) {
    return read_safetensors(folder / *files.begin());
  }
  if (!files.empty()) fail("{} has {}, but no {}", folder.string(), joined(files), kSafetensorsIndex);
  const auto pickles = files_ending(folder, {".bin", ".pt", ".pth", ".ckpt"});
  if (!pickles.empty()) refuse_pickle(folder / *pickles.begin());
  fail(Error::Kind::kNotFound, "{} holds no weights: no .safetensors or .gguf file", folder.string());
}

// One shard stands for them all.
Tensors read_named_weights(const fs::path& file) {
  const fs::path index = file.parent_path() / kSafetensorsIndex;
  const bool is_shard = fs::exists(index) && read_safetensors_index(index).contains(file.filename().string());
  return is_shard ? read_sharded_safetensors(index) : read_safetensors(file);
}

// `named` is the folder, or a file of weights in it.
Checkpoint open_folder(const fs::path& folder, const fs::path& named, Checkpoint::Parts parts) {
  Checkpoint checkpoint{.path = folder, .format = Checkpoint::Format::kSafetensors};
  checkpoint.config = checkpoint.read_json("config.json");
  if (parts == Checkpoint::Parts::kAll) {
    checkpoint.tensors = named == folder ? read_folder_weights(folder) : read_named_weights(named);
    within(folder.string(), [&] { join_mxfp4(checkpoint.tensors); });
    if (checkpoint.config.is_null()) fail(Error::Kind::kNotFound, "{} has no config.json", folder.string());
  }
  if (checkpoint.config.is_null()) checkpoint.config = Json::object();
  if (!checkpoint.config.is_object()) fail("{} must hold a JSON object", (folder / "config.json").string());
  join_packed_tensors(checkpoint);
  return checkpoint;
}

// Python writes floats that JSON has no words for. They become what Transformers 5 writes: {"__float__": "NaN"}.
std::string without_bare_floats(std::string_view text) {
  std::string result;
  bool quoted = false;
  for (size_t at = 0; at < text.size();) {
    std::string_view piece = text.substr(at, quoted && text[at] == '\\' ? 2 : 1);
    quoted ^= piece == "\"";
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (!quoted && text.substr(at).starts_with(word)) piece = word;
    }
    result += piece.size() > 2 ? formatted(R"({{"__float__": "{}"}})", piece) : std::string(piece);
    at += piece.size();
  }
  return result;
}

}  // namespace

std::optional<fs::path> Checkpoint::find_file(std::string_view name) const {
  if (format == Format::kGguf || !fs::exists(path / name)) return std::nullopt;
  return open_model_file(path / name)->path();
}

Json Checkpoint::read_json(std::string_view name) const {
  const auto file = find_file(name);
  if (!file) return {};
  const std::string text = read_text_file(*file);
  return parse_json(name == "config.json" ? without_bare_floats(text) : text, file->string());
}

Checkpoint open_checkpoint(const fs::path& path, Checkpoint::Parts parts) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
    const std::string start = first_bytes(*open_model_file(path), 4);
    if (path.extension() == ".safetensors")
      return open_folder(path.has_parent_path() ? path.parent_path() : ".", path, parts);
    if (start == "PK\x03\x04" || start.starts_with("\x80\x02")) refuse_pickle(path);
    return open_gguf(path, parts);
  }
  if (fs::exists(path / kRdrrManifest) && files_ending(path, {".safetensors", ".gguf"}).empty())
    return open_rdrr(path, parts);
  auto ggufs = files_ending(path, {".gguf"});
  std::erase_if(ggufs, is_projector);
  if (ggufs.empty() || !files_ending(path, {".safetensors"}).empty()) return open_folder(path, path, parts);
  if (ggufs.size() > 1) fail("{} holds several GGUF files, so name one: {}", path.string(), joined(ggufs));
  return open_gguf(path / *ggufs.begin(), parts);
}

}  // namespace ingot
