// Linear nodes, in two loops. The first normalises each row and encodes it. The second shares out panels, and finishes
// each tile of results while that is still in the cache.
#include "backend/cpu/normalizer.h"
#include "backend/cpu/projection.h"

namespace ingot::cpu {
namespace {

class LinearOperation final : public Operation {
 public:
  LinearOperation(const Linear& op, const Resources& resources)
      : machine_(resources.machine),
        norm_(load_optional<Normalizer>(op.norm, resources)),
        projection_(op.segments, op.epilogue.has_value(), op.precise, resources),
        epilogue_(op.epilogue, resources) {}

  void run(const Call& call) override {
    projection_.reserve_input(call.rows, machine_.shared);
    machine_.for_each(call.rows, [&](int row, Workspace& workspace) {
      const std::span<const float> x(call.inputs[0][row], call.inputs[0].width);
      if (norm_) norm_->run(x, 0, workspace.row.reserve(x.size()));
      projection_.set_input(row, norm_ ? workspace.row.data() : x.data());
    });
    bands_.clear();
    projection_.add_bands(0, {0, call.rows}, bands_);
    projection_.run(bands_, [&](const Band& /*band*/, int output, const Region& region, Workspace& workspace) {
      epilogue_.run(call.inputs, call.outputs[output], region, workspace);
    });
  }

  Cost cost(const Call& /*call*/) const override { return projection_.cost(bands_); }

 private:
  Machine& machine_;
  std::optional<Normalizer> norm_;
  Projection projection_;
  Evaluator epilogue_;
  std::vector<Band> bands_;
};

// The projection's rows are [head, row of the step].
class HeadLinearOperation final : public Operation {
 public:
  HeadLinearOperation(const HeadLinear& op, const Resources& resources)
      : machine_(resources.machine),
        heads_(resources.graph.weights[op.weight].shape[0]),
        projection_(std::array{Linear::Segment{op.weight}}, false, false, resources) {}

  void run(const Call& call) override {
    const Rows &input = call.inputs[0], &output = call.outputs[0];
    projection_.reserve_input(heads_ * call.rows, machine_.shared);
    machine_.for_each(heads_ * call.rows, [&](int index, Workspace& /*workspace*/) {
      projection_.set_input(index, input[index % call.rows] + index / call.rows * (input.width / heads_));
    });
    bands_.clear();
    for (int head = 0; head < heads_; ++head)
      projection_.add_bands(head, {head * call.rows, (head + 1) * call.rows}, bands_);
    projection_.run(bands_, [&](const Band& band, int /*output*/, const Region& region, Workspace& /*workspace*/) {
      float* out = output[region.rows.begin % call.rows] + band.matrix * (output.width / heads_) + region.columns.begin;
      machine_.kernels.copy(region.results, region.stride, region.rows.size(), region.columns.size(), out,
                            output.stride);
    });
  }

  Cost cost(const Call& /*call*/) const override { return projection_.cost(bands_); }

 private:
  Machine& machine_;
  int heads_;
  Projection projection_;
  std::vector<Band> bands_;
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Linear& op, const Resources& resources) {
  return std::make_unique<LinearOperation>(op, resources);
}

std::unique_ptr<Operation> make_operation(const HeadLinear& op, const Resources& resources) {
  return std::make_unique<HeadLinearOperation>(op, resources);
}

}  // namespace ingot::cpu
