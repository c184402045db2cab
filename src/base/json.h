// JSON, with keys kept in order: templates and schemas depend on it. Headers that only name the type include
// base/json_fwd.h, which is far quicker to compile.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/json_fwd.h"

// The library's own version allocates, in a destructor, so a lack of memory would end the process. It does that to
// avoid recursion, which our limits on nesting bound.
template <>
void nlohmann::ordered_json::json_value::destroy(value_t type);
// This too would end it: a null that fails to become an object or an array is left with that type, and no storage.
template <>
inline void nlohmann::ordered_json::assert_invariant(bool /*check_parents*/) const noexcept {}

namespace ingot {

constexpr int kMaxJsonDepth = 128;
constexpr int kMaxJsonKeys = 8192;  // in one object, whose look-ups are linear

// Errors begin with `source`.
Json parse_json(std::string_view text, std::string_view source);
Json read_json_file(const std::filesystem::path& path);

// Compact text. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& value);

// The member `key`, or nullptr where it is absent or null, or `object` is no object.
const Json* find_member(const Json& object, std::string_view key);

// Throws unless it is a whole number in this range. The library's own conversions wrap round, or are undefined.
int64_t json_integer(const Json& value, std::string_view name, int64_t low = 0, int64_t high = int64_t{1} << 48);

}  // namespace ingot
