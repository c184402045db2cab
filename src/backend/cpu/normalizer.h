// A normalisation with its weights loaded.
#pragma once

#include <span>

#include "backend/cpu/operation.h"
#include "backend/cpu/weights.h"

namespace ingot::cpu {

class Normalizer {
 public:
  Normalizer(const Normalization& norm, const Resources& resources)
      : kernels_(resources.machine.kernels),
        norm_(norm),
        gain_(resources.weights.vector(norm.gain)),
        bias_(resources.weights.vector(norm.bias)) {}

  // Normalises whole groups, which start at `first_column` of their row.
  void run(std::span<const float> x, int first_column, float* out) const {
    for (int i = 0; i < x.size(); i += norm_.group) {
      const auto at = [&](std::span<const float> weight) {
        return weight.empty() ? nullptr : &weight[weight.size() == norm_.group ? 0 : first_column + i];
      };
      kernels_.normalize(x.subspan(i, norm_.group), {norm_.centered, norm_.epsilon, at(gain_), at(bias_)}, out + i);
    }
  }

 private:
  const RowKernels& kernels_;
  Normalization norm_;
  std::span<const float> gain_, bias_;
};

// What an op's optional part becomes when it is loaded.
template <typename Loaded, typename Part>
std::optional<Loaded> load_optional(const std::optional<Part>& part, const Resources& resources) {
  return part ? std::optional<Loaded>(std::in_place, *part, resources) : std::nullopt;
}

}  // namespace ingot::cpu
