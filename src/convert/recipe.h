// What a user asks of quantisation. docs/converting.md describes each choice.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot {

struct Recipe {
  std::string type;                    // "q4_k_m", "trellis3" or "4.0bpw"; empty for none
  std::vector<std::string> overrides;  // "blk.*.ffn_down.weight=q6_k"; the last that matches counts
  std::optional<std::filesystem::path> calibration_text;
};

}  // namespace ingot
