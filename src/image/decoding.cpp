// Reads PNG and JPEG files. Both libraries report errors by longjmp, which must pass over no destructor.
#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <string>

#include <jpeglib.h>
#include <png.h>
// The numbers of its messages depend on what jpeglib.h defines, so it must come after.
#include <jerror.h>

#include "base/error.h"
#include "image/image.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr int kMaxSide = 65'535;
constexpr int kMaxScans = 100;  // of a progressive JPEG, each of which costs as much as the whole image. Ten is usual

// 0 past the end.
uint32_t number_at(std::string_view bytes, uint64_t at, int size, bool big_endian = true) {
  uint32_t value = 0;
  for (int i = 0; i < size && at + size <= bytes.size(); ++i) {
    value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

// Viewers show an image whose EXIF is damaged as it is stored.
int orientation_in(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr int kEntryBytes = 12;
  if (exif.starts_with("Exif\0\0"sv)) exif.remove_prefix(6);
  const auto number = [&](uint64_t at, int size) { return number_at(exif, at, size, exif.starts_with("MM")); };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0, entry = directory + 2; i < number(directory, 2); ++i, entry += kEntryBytes) {
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == 3 ? 2 : 4);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

ImageSize checked_size(int64_t width, int64_t height) {
  if (std::max(width, height) > kMaxSide || width * height > kMaxImagePixels) {
    fail("it is {} x {}, and the limit is {} pixels, with {} on a side", width, height, kMaxImagePixels, kMaxSide);
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

// Packs pixels of four samples into three, each mixed with the fourth.
template <typename Mix>
void drop_fourth_channel(std::vector<uint8_t>& pixels, const Mix& mix) {
  const size_t count = pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const int fourth = pixels[i * 4 + 3];
    for (int channel = 0; channel < 3; ++channel) pixels[i * 3 + channel] = mix(pixels[i * 4 + channel], fourth);
  }
  pixels.resize(count * 3);
}

int fraction_of(int a, int b) { return (a * b + 127) / 255; }

class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Sets `image.size` and `orientation`.
  virtual void read_header() = 0;
  virtual void read_pixels() = 0;

  Image image;
  int orientation = 1;

 protected:
  template <typename Work>
  void guarded(std::string_view format, const Work& work) {
    if (setjmp(escape_) != 0) fail("this {} is corrupt, or of an unsupported kind: {}", format, problem_);  // NOLINT
    work();
  }

  [[noreturn]] void give_up(const char* problem) {
    problem_ = problem;
    std::longjmp(escape_, 1);  // NOLINT
  }

 private:
  std::jmp_buf escape_{};
  std::string problem_;
};

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(std::string_view file) : file_(file) {}
  ~PngDecoder() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read_header() override {
    guarded("PNG", [&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {});
      info_ = png_create_info_struct(png_);
      if (info_ == nullptr) give_up("there is no memory for it");
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);  // all but the pixels' own
      png_read_info(png_, info_);
    });
    image.size = checked_size(png_get_image_width(png_, info_), png_get_image_height(png_, info_));
    // EXIF may follow the pixels, where libpng would find it only by decoding them.
    for (uint64_t at = 8; at + 8 <= file_.size(); at += number_at(file_, at, 4) + uint64_t{12}) {
      if (file_.substr(at + 4, 4) == "eXIf")
        orientation = orientation_in(file_.substr(at + 8, number_at(file_, at, 4)));
    }
  }

  void read_pixels() override {
    guarded("PNG", [&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      const size_t row = png_get_rowbytes(png_, info_);
      for (int i = 0; i < passes * image.size.height; ++i) {
        const size_t at = i % image.size.height * row;
        image.pixels.resize(std::max(image.pixels.size(), at + row));
        png_read_row(png_, &image.pixels[at], nullptr);
      }
    });
    if (png_get_channels(png_, info_) == 3) return;
    drop_fourth_channel(image.pixels, [](int sample, int alpha) { return 255 - fraction_of(255 - sample, alpha); });
  }

 private:
  static void on_error(png_structp png, png_const_charp problem) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->give_up(problem);
  }

  static void read(png_structp png, png_bytep out, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.file_.size() - self.taken_) self.give_up("it is truncated");
    self.taken_ += self.file_.copy(reinterpret_cast<char*>(out), count, self.taken_);
  }

  std::string_view file_;
  size_t taken_ = 0;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view file) : file_(file) {}
  ~JpegDecoder() override { jpeg_destroy_decompress(&jpeg_); }

  void read_header() override {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    guarded("JPEG", [&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file_.data()), file_.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
    });
    image.size = checked_size(jpeg_.image_width, jpeg_.image_height);
    for (const auto* marker = jpeg_.marker_list; marker != nullptr && orientation == 1; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif")) orientation = orientation_in(data);
    }
  }

  void read_pixels() override {
    if (jpeg_.out_color_space != JCS_CMYK) jpeg_.out_color_space = JCS_RGB;
    guarded("JPEG", [&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        const size_t at = image.pixels.size();
        image.pixels.resize(at + jpeg_.output_width * jpeg_.output_components);
        uint8_t* row = &image.pixels[at];
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    // Files hold each ink inverted, as Photoshop first wrote them.
    if (jpeg_.out_color_space == JCS_CMYK) drop_fourth_channel(image.pixels, fraction_of);
  }

 private:
  static JpegDecoder& self(j_common_ptr jpeg) { return *static_cast<JpegDecoder*>(jpeg->client_data); }

  static void on_error(j_common_ptr jpeg) {
    char problem[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, problem);
    self(jpeg).give_up(problem);
  }

  // libjpeg only warns of lost pixels, and fills them with grey. Its other warnings are of harmless oddities.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) on_error(jpeg);
    // Some programs leave out the last marker. A baseline file that lacks more than that gets the first warning too.
    const jpeg_decompress_struct& file = self(jpeg).jpeg_;
    if (code == JWRN_JPEG_EOF && (file.progressive_mode != 0 || file.arith_code != 0)) on_error(jpeg);
  }

  static void on_progress(j_common_ptr jpeg) {
    if (self(jpeg).jpeg_.input_scan_number > kMaxScans) self(jpeg).give_up("it has more than 100 scans");
  }

  std::string_view file_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
};

std::string_view format_of(std::string_view file) {
  constexpr std::pair<std::string_view, std::string_view> kStarts[] = {
      {"GIF8", "a GIF"},       {"BM", "a BMP"},   {"II*", "a TIFF"},   {"MM\0*"sv, "a TIFF"},
      {"\xFF\x0A", "JPEG XL"}, {"%PDF", "a PDF"}, {"<", "SVG or HTML"}};
  constexpr std::pair<std::string_view, std::string_view> kBrands[] = {
      {"WEBP", "WebP"}, {"avif", "AVIF"}, {"heic", "HEIC"}, {"heix", "HEIC"}, {"mif1", "HEIF"}};
  for (const auto& [start, name] : kStarts) {
    if (file.starts_with(start)) return name;
  }
  for (const auto& [brand, name] : kBrands) {
    if (file.size() > 12 && file.substr(8, 4) == brand) return name;
  }
  return file.empty() ? "empty" : "of an unknown format";
}

std::unique_ptr<Decoder> open_image(std::string_view file) {
  std::unique_ptr<Decoder> decoder;
  if (file.starts_with("\x89PNG")) decoder = std::make_unique<PngDecoder>(file);
  if (file.starts_with("\xFF\xD8")) decoder = std::make_unique<JpegDecoder>(file);
  if (!decoder) fail("it is {}, and Ingot reads only PNG and JPEG", format_of(file));
  decoder->read_header();
  return decoder;
}

}  // namespace

ImageSize image_size(std::string_view file) {
  const std::unique_ptr<Decoder> decoder = open_image(file);
  const ImageSize stored = decoder->image.size;
  return decoder->orientation >= 5 ? ImageSize{stored.height, stored.width} : stored;
}

Image decode_image(std::string_view file) {
  const std::unique_ptr<Decoder> decoder = open_image(file);
  decoder->image.pixels.reserve(decoder->image.size.pixels() * 4);  // untouched until rows arrive to fill it
  decoder->read_pixels();
  return upright(std::move(decoder->image), decoder->orientation);
}

}  // namespace ingot
