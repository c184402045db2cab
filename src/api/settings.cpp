#include "api/settings.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace ingot {

int64_t parse_size(std::string_view option, const std::string& text) {
  if (text == "0") return 0;
  static const std::map<std::string, double> kUnits = {{"m", 1e6},  {"mb", 1e6},     {"mib", 0x1p20}, {"g", 1e9},
                                                       {"gb", 1e9}, {"gib", 0x1p30}, {"tb", 1e12},    {"tib", 0x1p40}};
  double number = 0;
  std::string unit = lower_case(std::from_chars(text.data(), text.data() + text.size(), number).ptr);
  std::erase(unit, ' ');
  const auto found = kUnits.find(unit);
  if (found == kUnits.end() || !(number > 0 && number < 1e6))
    fail("{} takes a size such as 6GB, not '{}'", option, text);
  return static_cast<int64_t>(number * found->second);
}

CacheType parse_cache_type(std::string_view option, const std::string& text) {
  const auto found = std::ranges::find(kCacheTypeNames, text);
  if (found == kCacheTypeNames.end()) fail("{} takes f32, f16, q8, q4 or tiered, not '{}'", option, text);
  return static_cast<CacheType>(found - kCacheTypeNames.begin());
}

void set_draft(ModelOptions& options, const std::string& text) {
  options.engine.speculate = text != "off";
  if (text != "auto" && text != "off") options.draft = text;
}

}  // namespace ingot
