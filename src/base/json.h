// JSON, with keys kept in order: templates and schemas depend on it. Headers that only name the type include
// base/json_fwd.h, which is far quicker to compile.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/json_fwd.h"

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

}  // namespace ingot
