// `config` has Hugging Face's keys. From a GGUF it starts empty, and gguf_keys() fills it.
#include <set>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "model/functions/functions.h"
#include "model/language/operators.h"

namespace ingot::language {
namespace {

// A model that also reads images keeps its text model's settings under text_config.
Object flattened(const Json& config) {
  Json flat = config.is_object() ? config : Json::object();
  if (const Json* text = find_member(config, "text_config"); text != nullptr && text->is_object()) flat.update(*text);
  // Either level can tie the head.
  if (const Json* tied = find_member(config, "tie_word_embeddings"); tied != nullptr && *tied == true) {
    flat["tie_word_embeddings"] = true;
  }
  return object_from_json(flat, "config");
}

// `dictionary` with `value` at a dotted path.
Object with_entry(const Object& dictionary, const std::string& path, const Object& value) {
  Dictionary result = dictionary.as<Dictionary>();
  const std::string key = path.substr(0, path.find('.'));
  Object& entry = result.entries[key];
  if (key == path) {
    if (value.exists() || !entry.exists()) entry = value;
  } else if (value.exists()) {
    const Object inner = entry.exists() ? entry : Object(Dictionary{formatted("{}.{}", result.name, key)});
    entry = with_entry(inner, path.substr(key.size() + 1), value);
  }
  return result;
}

Object side_file(Interpreter& interpreter, const Checkpoint& checkpoint, Arguments& arguments) {
  const std::string name = arguments.take("name").as<std::string>();
  const std::filesystem::path path = name;
  if (path.has_root_path() || std::ranges::count(path, "..") > 0 || path.extension() != ".json" ||
      name.find('\0') != std::string::npos) {
    fail("'{}' is not a JSON file within the checkpoint's folder", name);
  }
  const auto file = checkpoint.find_file(name);
  interpreter.charge(1000 + (file ? std::filesystem::file_size(*file) : 0));
  return object_from_json(checkpoint.read_json(name), name);
}

class GgufKeys {
 public:
  explicit GgufKeys(const Checkpoint& checkpoint) : metadata_(checkpoint.config) {
    const Json* architecture = find_member(metadata_, "general.architecture");
    if (checkpoint.format == Checkpoint::Format::kGguf && architecture != nullptr && architecture->is_string()) {
      prefix_ = architecture->get<std::string>() + ".";
    }
  }

  bool applies() const { return !prefix_.empty(); }

  Object read(const std::string& suffix) {
    const std::string key = prefix_ + suffix;
    known_.insert(key);
    const Json* value = find_member(metadata_, key);
    return object_from_json(value != nullptr ? *value : Json(), "the key " + key);
  }

  void audit() const {
    if (!applies()) return;
    for (const auto& [key, value] : metadata_.items()) {
      if (key.starts_with(prefix_) && !known_.contains(key)) {
        fail("the key {} ({}) is not supported, and may change the output", key, json_text(value).substr(0, 60));
      }
    }
  }

 private:
  const Json& metadata_;
  std::string prefix_;
  std::set<std::string> known_;
};

}  // namespace

std::function<void()> define_config(Interpreter& interpreter, const Checkpoint& checkpoint) {
  const auto keys = std::make_shared<GgufKeys>(checkpoint);
  const bool is_gguf = checkpoint.format == Checkpoint::Format::kGguf;
  interpreter.define("is_gguf", is_gguf);
  interpreter.define("config", is_gguf ? Dictionary{"config"} : flattened(checkpoint.config));
  interpreter.define_function("side_file", std::bind_front(side_file, std::ref(interpreter), std::cref(checkpoint)));
  interpreter.define_function("gguf_keys", [&interpreter, keys](Arguments& arguments) {
    const Object names = arguments.take("names");
    for (const auto& [path, key] : names.as<Dictionary>().entries) {
      if (!keys->applies()) break;
      if (std::ranges::count(path, '.') > kMaxObjectDepth) fail("a key is nested more than {} deep", kMaxObjectDepth);
      const Object config = interpreter.global("config");
      interpreter.charge(config.size());
      interpreter.define("config", with_entry(config, path, keys->read(key.as<std::string>())));
    }
    return Object();
  });
  return [keys] { keys->audit(); };
}

}  // namespace ingot::language
