// Turning and resizing.
#include "image/image.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

constexpr int kChannels = 3;
constexpr int kFractionBits = 22;  // of a weight: with 8 for a sample and 2 for overshoot, a sum fits 32

double filter_at(ImageFilter filter, double x) {
  x = std::fabs(x);
  if (filter == ImageFilter::kBilinear) return std::max(0.0, 1 - x);
  constexpr double kSharpness = -0.5;
  if (x < 1) return ((kSharpness + 2) * x - (kSharpness + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * kSharpness : 0;
}

// The samples that make one of the result's. When shrinking, the filter widens to cover all that it replaces.
struct Taps {
  Taps(ImageFilter filter, int from, int to, int index) {
    const double scale = static_cast<double>(from) / to, spread = std::max(1.0, scale);
    const double reach = (filter == ImageFilter::kBilinear ? 1 : 2) * spread, centre = (index + 0.5) * scale;
    first = std::max(0.0, centre - reach + 0.5);
    std::vector<double> shares(std::min<int>(from, std::floor(centre + reach + 0.5)) - first);
    double total = 0;
    for (int i = 0; i < shares.size(); ++i)
      total += shares[i] = filter_at(filter, (i + first - centre + 0.5) * (1 / spread));
    for (const double share : shares) weights.push_back(std::lround(share / total * (1 << kFractionBits)));
  }

  int first;
  std::vector<int32_t> weights;
};

uint8_t rounded(int32_t sum) { return std::clamp((sum + (1 << (kFractionBits - 1))) >> kFractionBits, 0, 255); }

Image with_width(const Image& image, int width, ImageFilter filter) {
  std::vector<Taps> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x) columns.emplace_back(filter, image.size.width, width, x);
  Image result{{width, image.size.height}};
  result.pixels.resize(result.size.pixels() * kChannels);
  uint8_t* out = result.pixels.data();
  for (int64_t y = 0; y < image.size.height; ++y) {
    for (const Taps& taps : columns) {
      const uint8_t* source = &image.pixels[(y * image.size.width + taps.first) * kChannels];
      int32_t sums[kChannels] = {};
      for (const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += *source++ * weight;
      }
      out = std::ranges::transform(sums, out, rounded).out;
    }
  }
  return result;
}

Image with_height(const Image& image, int height, ImageFilter filter) {
  const size_t row = image.size.width * kChannels;
  Image result{{image.size.width, height}, std::vector<uint8_t>(row * height)};
  std::vector<int32_t> sums;
  for (int y = 0; y < height; ++y) {
    const Taps taps(filter, image.size.height, height, y);
    const uint8_t* source = &image.pixels[taps.first * row];
    sums.assign(row, 0);
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += *source++ * weight;
    }
    std::ranges::transform(sums, &result.pixels[y * row], rounded);
  }
  return result;
}

}  // namespace

Image upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const auto [width, height] = image.size;
  // Which of the stored axes run backwards, and whether they swap.
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool swaps = orientation >= 5;
  Image result{swaps ? ImageSize{height, width} : image.size, std::vector<uint8_t>(image.pixels.size())};
  const uint8_t* source = image.pixels.data();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, source += kChannels) {
      const int64_t column = flips_x ? width - 1 - x : x, row = flips_y ? height - 1 - y : y;
      std::copy_n(source, kChannels,
                  &result.pixels[(swaps ? column * height + row : row * width + column) * kChannels]);
    }
  }
  return result;
}

Image resized(Image image, ImageSize size, ImageFilter filter) {
  if (image.size.width != size.width) image = with_width(image, size.width, filter);
  if (image.size.height != size.height) image = with_height(image, size.height, filter);
  return image;
}

}  // namespace ingot
