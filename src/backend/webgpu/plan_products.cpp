// Plans the ops that multiply by matrices.
#include <algorithm>
#include <bit>

#include "backend/webgpu/plan.h"
#include "base/format.h"

namespace ingot::webgpu {
namespace {

constexpr int kMostStreamedPromptRows = 8;
constexpr int kTallRows = 4096;
constexpr int kTileMatrixRows = 64;

// See shaders/product.wgsl for the terms.
struct Product {
  std::span<const Linear::Segment> segments;
  Place input;
  int64_t slots = 0;
  std::function<Place(int segment, int arena)> output;
  std::optional<Expression> epilogue;
  std::optional<Normalization> norm;
  bool precise = false;
  int heads = 1;
  std::optional<Place> route;
  int slots_per_input = 1;
};

enum class Arithmetic { kInt8, kF16, kF32 };

class ProductPlanner {
 public:
  ProductPlanner(Planner& planner, Product product) : planner_(planner), product_(std::move(product)) {}

  // A row's kind selects its arithmetic.
  void plan() && {
    const bool streams = planner_.shape.kind == Run::Kind::kGenerated || planner_.rows() <= kMostStreamedPromptRows;
    streams ? plan_streaming() : plan_tiled();
  }

 private:
  const MatrixLayout& layout(int segment) const {
    return planner_.program.matrices.at(product_.segments[segment].weight);
  }

  bool any_type(const std::function<bool(const StorageType&)>& test) const {
    return std::ranges::any_of(product_.segments, [&](const Linear::Segment& segment) {
      return test(*planner_.graph.weights[segment.weight].type);
    });
  }

  // Panels and slices. A matrix with few rows needs many slices to keep a device busy, though adding them up takes
  // time, and twice that with a norm. A tall one gains more from reading its input less often.
  std::pair<int, int> streaming_shape(int slots) const {
    const Capabilities& device = planner_.device;
    const auto slices = [&](int units_each, int most) {
      return std::clamp<int>(std::bit_ceil<unsigned>(divided_up(columns_, kUnitWeights * units_each)), 4, most);
    };
    if (device.software) return {1, 4};
    if (layout(0).rows > kTallRows) return {paired_ ? 4 / std::bit_ceil(product_.segments.size()) : 2, slices(4, 16)};
    const bool roomy = device.workgroup_threads >= 512 && device.workgroup_bytes >= 32 << 10;
    return {slots > 1 ? 2 : 1, slices(1, roomy && !product_.norm ? 64 : 32)};
  }

  void plan_streaming() {
    Place input = product_.input;
    std::optional<Normalization> norm = product_.norm;
    if (norm && (norm->centered || norm->bias)) {
      input = planner_.scratch(1 - input.arena, planner_.rows(), input.width);
      planner_.launch_preparation(product_.input, input.width, {std::exchange(norm, {})}, {}, input);
    }
    const int slots = product_.slots == 1 || product_.route ? 1 : 4;
    const auto [panels, slices] = streaming_shape(slots);
    Kernel kernel = product_kernel("product_streaming", 8 * slices, 1 - input.arena);
    kernel.constant("PANELS", panels)
        .constant("SLICES", slices)
        .constant("RESULTS", paired_ ? product_.segments.size() : 1)
        .constant("GROUPS", paired_ ? 1 : product_.segments.size())
        .constant("SLOTS", slots)
        .constant("INPUT_STRIDE", input.stride())
        .argument("input_at", input.at)
        .flag("ALIGNED", product_.heads == 1 || columns_ % 4 == 0)
        .flag("NORMED", norm.has_value())
        .real("EPSILON", norm ? norm->epsilon : 0);
    if (norm && norm->gain) kernel.flag("GAINS", true).constant("GAIN_AT", kernel.hold(*norm->gain));
    if (product_.route) kernel.reads("route", *product_.route).constant("CHOICES", product_.route->width / 2);
    launch_parts(kernel, kPanelRows * panels, divided_up(product_.slots, slots), !product_.route);
  }

  Arithmetic arithmetic() const {
    if (product_.precise || any_type([](const StorageType& type) { return &type == &kF32; })) return Arithmetic::kF32;
    const bool coded = !any_type([](const StorageType& type) { return !type.codec; });
    return coded && planner_.device.packed_dot ? Arithmetic::kInt8
           : planner_.device.f16               ? Arithmetic::kF16
                                               : Arithmetic::kF32;
  }

  Kernel& define_words(Kernel& kernel) const {
    return kernel.constant("UNIT_WORDS", unit_words_)
        .flag("SCALED", arithmetic_ != Arithmetic::kF32)
        .argument("inputs", inputs_);
  }

  Place plan_narrowing() {
    const int words = unit_words_ + (arithmetic_ == Arithmetic::kF32 ? 0 : 1);
    const int64_t units = divided_up(columns_, kUnitWeights);
    const Place narrowed = planner_.scratch(1 - product_.input.arena, inputs_ * units, 4 * words);
    Kernel kernel = planner_.kernel("narrow", units > 32 ? 64 : 32, narrowed.arena);
    planner_.prepare(kernel, "input", product_.input, columns_, {product_.norm});
    define_words(kernel)
        .constant("COLUMNS", columns_)
        .constant("HEADS", product_.heads)
        .flag("INT8", arithmetic_ == Arithmetic::kInt8)
        .argument("output_at", narrowed.at);
    planner_.launch(std::move(kernel), product_.heads, inputs_ / product_.heads);
    return narrowed;
  }

  Place plan_lists(int arena) {
    constexpr int kThreads = 128;
    const Place lists = planner_.scratch(arena, layout(0).layers, product_.slots + 1);
    planner_.launch(planner_.kernel("group_slots", kThreads, arena)
                        .reads("route", *product_.route)
                        .constant("CHOICES", product_.route->width / 2)
                        .argument("slots", product_.slots)
                        .argument("lists_at", lists.at)
                        .argument("list_stride", lists.stride()),
                    layout(0).layers);
    return lists;
  }

  // The f32 tile fills the 16 KB of workgroup memory that every device has.
  void plan_tiled() {
    constexpr std::array<std::string_view, 3> kFiles = {"tile_int8", "tile_f16", "tile_f32"};
    const Place narrowed = plan_narrowing();
    const bool int8 = arithmetic_ == Arithmetic::kInt8;
    const int threads = planner_.device.software ? 64 : 128, slots = planner_.device.software ? 2 : 8;
    const int ways = paired_ ? std::bit_ceil(product_.segments.size()) : 1;
    // An expert's workgroups take its slots in turns, of which an even route needs one.
    const int64_t slot_groups =
        divided_up(divided_up(product_.slots, product_.route ? layout(0).layers : 1), threads / 16 * slots);
    Kernel kernel = product_kernel("product_tiled", threads, 1 - narrowed.arena);
    define_words(kernel)
        .set("UNPACKED", int8 ? "signed" : "weights")
        .constant("STEP_UNITS", int8 ? 2 : 1)
        .constant("PIECE_WORDS", arithmetic_ == Arithmetic::kF16 ? 8 : 2)
        .constant("SLOTS", slots)
        .constant("WAYS", ways)
        .flag("HALVES", int8 && any_type([](const StorageType& type) { return type.codec->group < kUnitWeights; }))
        .flag("OFFSETS", int8 && any_type([](const StorageType& type) {
                           return type.codec->has_offset || (type.codec->bits == 8 && type.codec->zero_point != 128);
                         }))
        .add(formatted("#include {}", kFiles[static_cast<int>(arithmetic_)]))
        .argument("input_at", narrowed.at)
        .argument("slot_groups", slot_groups);
    if (product_.route) {
      const Place lists = plan_lists(narrowed.arena);
      kernel.argument("lists_at", lists.at).argument("list_stride", lists.stride());
    }
    launch_parts(kernel, kTileMatrixRows / ways, slot_groups, true);
  }

  Kernel product_kernel(std::string name, int threads, int arena) const {
    Kernel kernel = planner_.kernel(std::move(name), threads, arena);
    for (int i = 0; i < product_.segments.size(); ++i) {
      layout(i).format.describe(kernel, i);
      kernel.vector(formatted("bias{}", i), product_.segments[i].bias);
      if (i == 0 || !paired_) kernel.writes(formatted("output{}", i), product_.output(i, arena));
    }
    if (paired_) kernel.expression("epilogue", product_.epilogue, planner_.inputs(), layout(0).rows);
    return kernel.constant("SEGMENTS", product_.segments.size())
        .flag("PAIRED", paired_)
        .flag("ROUTED", product_.route.has_value())
        .constant("COLUMNS", columns_)
        .constant("HEADS", product_.heads)
        .constant("LAYER_OUTPUTS", layout(0).rows)
        .constant("LAYER_ROWS", padded(layout(0).rows, kPanelRows))
        .constant("SLOTS_PER_INPUT", product_.slots_per_input)
        .argument("slots", product_.slots);
  }

  // Once for each range of grains within which no segment goes on to another buffer.
  void launch_parts(Kernel& kernel, int group_rows, int64_t slot_groups, bool by_layer) {
    const int segments = product_.segments.size();
    const bool stacked = layout(0).stacked;
    int64_t grains = 0, most = layout(0).part_grains;
    for (int i = 0; i < segments; ++i)
      grains = std::max(grains, layout(i).grains), most = std::min(most, layout(i).part_grains);
    for (int64_t first = 0; first < grains; first += most) {
      const int64_t count = std::min(most, grains - first);
      kernel.resources.clear();
      for (int i = 0; i < segments; ++i) {
        const MatrixLayout& matrix = layout(i);
        const int part = std::min<int>(first / matrix.part_grains, matrix.parts() - 1);
        kernel.resources.push_back({Resource::Kind::kMatrix, product_.segments[i].weight, part});
        kernel
            .argument(formatted("rows{}", i),
                      stacked ? matrix.rows : std::clamp<int64_t>(matrix.rows - first, 0, count))
            .argument(formatted("skipped{}", i),
                      first % matrix.part_grains * (stacked ? padded(matrix.rows, kPanelRows) : 1));
      }
      kernel.argument("first_row", stacked ? 0 : first)
          .argument("first_layer", stacked ? first : 0)
          .argument("layers", count);
      planner_.launch(kernel, divided_up(stacked ? layout(0).rows : count, group_rows), slot_groups,
                      !paired_              ? segments
                      : stacked && by_layer ? count
                                            : 1);
    }
  }

  Planner& planner_;
  Product product_;
  bool paired_ = product_.epilogue || product_.segments.size() == 1;
  int columns_ = product_.input.width / product_.heads;
  int64_t inputs_ = product_.slots / product_.slots_per_input * product_.heads;
  Arithmetic arithmetic_ = arithmetic();
  int unit_words_ = arithmetic_ == Arithmetic::kInt8 ? 2 : 8;
};

}  // namespace

void plan_op(Planner& planner, const Linear& op) {
  ProductPlanner(planner, {.segments = op.segments,
                           .input = planner.input(),
                           .slots = planner.rows(),
                           .output = std::bind_front(&Planner::output, &planner),
                           .epilogue = op.epilogue,
                           .norm = op.norm,
                           .precise = op.precise})
      .plan();
}

void plan_op(Planner& planner, const HeadLinear& op) {
  const Linear::Segment segment{op.weight};
  ProductPlanner(planner, {.segments = {&segment, 1},
                           .input = planner.input(),
                           .slots = planner.rows(),
                           .output = std::bind_front(&Planner::output, &planner),
                           .heads = static_cast<int>(planner.graph.weights[op.weight].shape[0])})
      .plan();
}

void plan_op(Planner& planner, const Experts& op) {
  const Place route = planner.input(1);
  const int choices = route.width / 2;
  const int64_t slots = int64_t{planner.rows()} * choices;
  const auto multiply = [&](Product product) {
    Place output;
    product.slots = slots;
    product.route = route;
    product.output = [&](int /*segment*/, int arena) {
      return output = planner.scratch(arena, slots, planner.graph.weights[product.segments[0].weight].shape[1]);
    };
    ProductPlanner(planner, product).plan();
    return output;
  };
  const Place hidden =
      multiply({.segments = op.up, .input = planner.input(), .epilogue = op.activation, .slots_per_input = choices});
  const Place answers = multiply({.segments = {&op.down, 1}, .input = hidden});
  planner.launch_elementwise(planner.elementwise(planner.output(0, 1 - answers.arena))
                                 .reads("route", route)
                                 .reads("answers", answers)
                                 .constant("CHOICES", choices)
                                 .expression("epilogue", op.epilogue, planner.inputs(), planner.width())
                                 .add("#include mix_experts"));
}

}  // namespace ingot::webgpu
