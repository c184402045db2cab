// The name of the JSON type, for headers. See base/json.h.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace ingot {

using Json = nlohmann::ordered_json;

}  // namespace ingot
