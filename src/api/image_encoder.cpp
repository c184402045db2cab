#include "api/image_encoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/devices.h"
#include "base/error.h"

namespace ingot {
namespace {

constexpr int kMaxAspectRatio = 200;
constexpr int64_t kLowDetailPixels = 512 * 512;
constexpr size_t kKeptBytes = 128 << 20;

// One run of rows that bring their own embeddings, and all see each other.
Step whole_step(const Graph& graph, int rows, std::vector<float> embeddings) {
  std::vector<PageId> pages((rows + kPageTokens - 1) / kPageTokens);
  std::iota(pages.begin(), pages.end(), 0);
  const Run run{.count = rows, .pages = std::vector(graph.page_table_windows.size(), pages), .outputs = rows};
  return {{run}, std::vector(rows, Row{.token = Row::kEmbedded, .visible_end = rows}), std::move(embeddings)};
}

std::vector<float> run(Backend& backend, const Step& step) {
  backend.submit(step);
  return backend.collect().values;
}

}  // namespace

ImageEncoder::ImageEncoder(Tower tower, EngineOptions options, int most_tokens)
    : tower_(std::move(tower)), options_(std::move(options)) {
  const int64_t unit = tower_.patch * tower_.block;
  tower_.most_pixels = std::min(tower_.most_pixels, most_tokens * unit * unit);
}

// The nearest whole numbers of tokens, unless their area is out of bounds.
ImageSize ImageEncoder::fitted_size(const ImageFile& file) const {
  const ImageSize size = within(file.name, [&] { return image_size(*file.bytes); });
  if (tower_.side) return {*tower_.side, *tower_.side};
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  if (longer > kMaxAspectRatio * shorter) {
    fail("{} is {} x {}, and one side may be at most {} times the other", file.name, size.width, size.height,
         kMaxAspectRatio);
  }
  const double unit = tower_.patch * tower_.block, pixels = size.pixels();
  const int64_t most = file.low_detail ? std::min(kLowDetailPixels, tower_.most_pixels) : tower_.most_pixels;
  const int64_t least = std::min(most, tower_.least_pixels);
  const auto each_side = [&](const auto& tokens) {
    return ImageSize{static_cast<int>(tokens(size.width) * unit), static_cast<int>(tokens(size.height) * unit)};
  };
  const ImageSize nearest = each_side([&](int side) { return std::nearbyint(side / unit); });
  if (nearest.pixels() > most) {
    return each_side([&](int side) { return std::max(1.0, std::floor(side / std::sqrt(pixels / most) / unit)); });
  }
  if (nearest.pixels() >= least) return nearest;
  return each_side([&](int side) { return std::ceil(side * std::sqrt(least / pixels) / unit); });
}

ImageSize ImageEncoder::token_grid(ImageSize fitted) const {
  return {fitted.width / tower_.patch / tower_.block, fitted.height / tower_.patch / tower_.block};
}

Image ImageEncoder::fitted(const ImageFile& file) const {
  const ImageSize size = fitted_size(file);
  return resized(within(file.name, [&] { return decode_image(*file.bytes); }), size, tower_.filter);
}

Step ImageEncoder::patch_step(const Image& image) const {
  const int side = tower_.patch, block = tower_.block, width = 3 * side * side + 2;
  const ImageSize tokens = token_grid(image.size);
  const int count = tokens.pixels() * block * block;
  std::array<std::array<float, 256>, 3> samples{};
  for (int i = 0; i < 3 * 256; ++i) {
    samples[i / 256][i % 256] =
        (static_cast<float>(i % 256 / 255.0) - tower_.mean[i / 256]) / tower_.deviation[i / 256];
  }

  Step step = whole_step(tower_.patches, count, std::vector<float>(int64_t{count} * width));
  float* next = step.embeddings.data();
  for (int i = 0; i < count; ++i) {
    const int token = i / (block * block);
    const int row = token / tokens.width * block + i / block % block, column = token % tokens.width * block + i % block;
    for (int line = 0; line < 3 * side; ++line) {
      const int channel = line / side;
      const uint8_t* pixel = &image.pixels[(int64_t{row * side + line % side} * image.size.width + column * side) * 3];
      for (int x = 0; x < side; ++x) *next++ = samples[channel][pixel[x * 3 + channel]];
    }
    int cell = 0;
    for (const auto& [index, patches] : {std::pair{row, tokens.height * block}, {column, tokens.width * block}}) {
      const int steps = std::max(1, patches - 1), place = index * (tower_.grid - 1);
      cell = cell * tower_.grid + place / steps;
      *next++ = static_cast<float>(place % steps) / steps;
    }
    step.rows[i].positions = {row, column, cell};
  }
  return step;
}

// An image's keys last for only one layer, so there is nothing to save by making them smaller than f16.
std::unique_ptr<Backend> ImageEncoder::open(const Graph& graph) const {
  const bool is_exact = cache_type_for({}, options_) == CacheType::kF32;
  return open_backend(options_.device, graph,
                      {.threads = options_.threads,
                       .cache_type = is_exact ? CacheType::kF32 : CacheType::kF16,
                       .max_sequences = 1,
                       .on_progress = options_.on_progress});
}

std::vector<float> ImageEncoder::encode(const ImageFile& file) {
  const Step step = patch_step(fitted(file));
  if (!patches_) patches_ = open(tower_.patches);
  if (!merger_) merger_ = open(tower_.merger);
  const int tokens = step.rows.size() / (tower_.block * tower_.block);
  return run(*merger_, whole_step(tower_.merger, tokens, run(*patches_, step)));
}

PromptImage::Rows ImageEncoder::encode_once(const std::string& key, const ImageFile& file) {
  const auto found = std::ranges::find(kept_, key, &decltype(kept_)::value_type::first);
  if (found != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, found);
  } else {
    kept_.emplace_front(key, std::make_shared<const std::vector<float>>(encode(file)));
  }
  PromptImage::Rows rows = kept_.front().second;
  size_t bytes = 0;
  kept_.remove_if([&](const auto& entry) { return (bytes += entry.second->size() * sizeof(float)) > kKeptBytes; });
  return rows;
}

}  // namespace ingot
