#include "convert/projector.h"

#include "base/error.h"
#include "convert/encoding/encoder.h"
#include "model/gguf_plan.h"

namespace ingot {
namespace {

// llama.cpp convolves, interpolates or transposes the matrices outside the layers, and cannot do that to blocks.
const StorageType& type_for(const Tensor& tensor, const std::string& type) {
  if (tensor.shape.size() != 2 || tensor.name.find("_embd") != std::string::npos || type == "f32") return kF32;
  if (type == "q8_0" && tensor.name.starts_with("v.blk.") && tensor.columns() % kQ8_0.block_values == 0) return kQ8_0;
  return type == "bf16" || (type != "f16" && tensor.type == &kBF16) ? kBF16 : kF16;
}

}  // namespace

WrittenGguf write_projector(const Checkpoint& source, const std::string& type, const ByteSink& sink,
                            const EngineOptions& options) {
  if (!type.empty() && type != "f16" && type != "bf16" && type != "f32" && type != "q8_0") {
    fail("--mmproj-type takes f16, bf16, f32, q8_0 or none, not '{}'", type);
  }
  const GgufPlan plan =
      within("its vision tower, which --mmproj-type none leaves out", [&] { return plan_projector(source); });
  std::vector<Tensor> tensors;
  tensors.reserve(plan.tensors.size());
  for (const PlannedTensor& planned : plan.tensors) {
    tensors.push_back(encoding::encoded(planned.tensor, type_for(planned.tensor, type)));
  }
  return write_gguf(gguf_entries(plan.metadata), tensors, sink, options.threads, options.on_progress);
}

}  // namespace ingot
