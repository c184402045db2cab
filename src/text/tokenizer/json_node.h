// A value of tokenizer.json that knows its own path, so that an error can name it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <simdjson.h>

#include "base/error.h"

namespace ingot::tokenizer {

class JsonNode {
 public:
  using Array = simdjson::dom::array;
  using Object = simdjson::dom::object;

  JsonNode(simdjson::dom::element value, std::string path) : value_(value), path_(std::move(path)) {}

  const std::string& path() const { return path_; }

  // A part of this value, for tables too long to give each entry a path.
  template <typename Type>
  Type read(simdjson::dom::element part) const {
    Type result;
    if (part.get(result) != simdjson::SUCCESS) fail("{}: unexpected value {:.60}", path_, simdjson::minify(part));
    return result;
  }

  template <typename Type>
  Type as() const {
    return read<Type>(value_);
  }
  std::string text() const { return std::string(as<std::string_view>()); }

  // Nothing where the member is absent or null.
  std::optional<JsonNode> find(std::string_view key) const {
    simdjson::dom::element member;
    if (as<Object>().at_key(key).get(member) != simdjson::SUCCESS || member.is_null()) return std::nullopt;
    return JsonNode(member, path_of(key));
  }

  JsonNode operator[](std::string_view key) const {
    std::optional<JsonNode> member = find(key);
    if (!member) fail("{} is missing", path_of(key));
    return *std::move(member);
  }

  template <typename Type>
  Type get(std::string_view key, Type otherwise) const {
    const std::optional<JsonNode> member = find(key);
    return member ? member->as<Type>() : otherwise;
  }

  std::vector<JsonNode> items() const {
    std::vector<JsonNode> nodes;
    for (const simdjson::dom::element item : as<Array>())
      nodes.emplace_back(item, formatted("{}[{}]", path_, nodes.size()));
    return nodes;
  }

  // The two items of an array that is a part of this value.
  template <typename First, typename Second>
  std::pair<First, Second> read_pair(simdjson::dom::element part) const {
    const auto array = read<Array>(part);
    if (array.size() != 2) fail("{}: {:.60} is not a pair", path_, simdjson::minify(part));
    return {read<First>(*array.begin()), read<Second>(*++array.begin())};
  }

  template <typename First, typename Second>
  std::pair<First, Second> as_pair() const {
    return read_pair<First, Second>(value_);
  }

  [[noreturn]] void refuse() const { fail("{} {:.60} is not supported", path_, simdjson::minify(value_)); }

 private:
  std::string path_of(std::string_view key) const { return formatted("{}{}{}", path_, path_.empty() ? "" : ".", key); }

  simdjson::dom::element value_;
  std::string path_;
};

}  // namespace ingot::tokenizer
