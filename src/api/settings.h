// Settings of a model that the command line and the library both take as text. `option` is for the error.
#pragma once

#include "api/model.h"

namespace ingot {

// "6GB", as bytes.
int64_t parse_size(std::string_view option, const std::string& text);
CacheType parse_cache_type(std::string_view option, const std::string& text);
// "off", "auto", or what ModelOptions::draft takes.
void set_draft(ModelOptions& options, const std::string& text);

}  // namespace ingot
