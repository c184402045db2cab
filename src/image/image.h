// Images: from a PNG or JPEG file to the upright 8-bit RGB that a person sees, and then to another size.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace ingot {

constexpr int64_t kMaxImagePixels = 64'000'000;
constexpr int64_t kMaxImageFileBytes = 256 << 20;

struct ImageSize {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const ImageSize&) const = default;
};

struct Image {
  ImageSize size;
  std::vector<uint8_t> pixels;  // [height, width, 3]
};

// What decode_image would give, from the header alone. Throws for another format, or too many pixels.
ImageSize image_size(std::string_view file);
// Transparent parts are put over white.
Image decode_image(std::string_view file);

// `orientation` is EXIF's, from 1 to 8.
Image upright(Image image, int orientation);

enum class ImageFilter { kBilinear, kBicubic };

// With the same bits as Pillow, which models were trained with.
Image resized(Image image, ImageSize size, ImageFilter filter);

}  // namespace ingot
