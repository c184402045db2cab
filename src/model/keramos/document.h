// A keramos document as JSON, and the rules that it must keep. Rules have the specification's numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace ingot::keramos {

template <typename Rule, typename... Args>
[[noreturn]] void refuse(const Rule& rule, std::format_string<const Args&...> pattern, const Args&... arguments) {
  fail("{} (keramos rule {})", formatted(pattern, arguments...), rule);
}

// The document without its prose: the members whose names begin with "_".
Json parse_document(std::string_view text);
Json without_prose(Json value);

// The SHA-256 of the RFC 8785 form. Empty if the document has none.
std::string digest(const Json& document);

// Every rule that needs neither the tensors nor the order of the nodes.
void check_structure(const Json& document);
// The part of that which relates nodes to one another and to their slots.
void check_block(const Json& document);

// A node or a slot as one application of the block sees it. Its structure has been checked.
class Entry {
 public:
  Entry(const Json& json, int application) : json_(json), application_(application) {}

  const Json& json() const { return json_; }
  bool has(std::string_view key) const { return find_member(json_, key) != nullptr; }
  // Null if it is absent.
  const Json& operator[](std::string_view key) const;
  bool is(std::string_view key, std::string_view value) const;
  std::string text(std::string_view key) const;
  int integer(std::string_view key, int otherwise = 0) const;
  float number(std::string_view key, float otherwise = 0) const;
  bool flag(std::string_view key, bool otherwise) const;
  // Of `in` or `out`, which may be one name.
  std::vector<std::string> names(std::string_view key) const;

 private:
  const Json& json_;
  int application_;
};

// A whole number, from `least` up to what any size may be.
bool is_integer(const Json& value, int least);
// For messages: a value's text, cut short.
std::string shown(const Json& value);
// "block node 3 (linear)".
std::string place_of(std::string_view section, size_t index, const Json& node);

}  // namespace ingot::keramos
