// A decoded image that preserves its file's colours, alpha, sample type and metadata.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/rect.h"

namespace recon {

// Row-major with interleaved channels, nominally in [0, 1].
struct Pixels {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;  // 1 or 3.
  std::vector<float> values;
};

// Pixels to paste into an image, with their top-left corner at (y, x).
struct Patch {
  int64_t y = 0;
  int64_t x = 0;
  Pixels pixels;
  std::vector<uint8_t> mask;  // Row-major, and nonzero at the pixels to paste. Empty: all.
};

enum class ImageFormat : std::uint8_t { kPng, kJpeg, kWebp, kTiff, kNpy };

inline constexpr int kDefaultJpegQuality = 95;

// How colours are read from an image with alpha.
enum class Alpha : std::uint8_t { kIgnored, kOnBlack, kOnWhite };

// The types that determine the scale of Pixels.
enum class SampleType : std::uint8_t {
  kUint8,   // Divided by 255.
  kUint16,  // Divided by 65535.
  kOther,   // Floats and other integers, which are not scaled.
};

struct EncodeOptions {
  ImageFormat format = ImageFormat::kPng;
  std::optional<int> jpeg_quality;  // Default: kDefaultJpegQuality.
  bool strip_metadata = false;      // Write only the colour space.
  std::stop_token stop_token;       // If a stop is requested, encoding may end with CANCELLED.
};

// Initializes libvips; the functions that need it call it implicitly. It sets an environment
// variable, so a multithreaded program must call it before starting threads.
void InitVips();

// Limits the threads of each libvips operation. It never exceeds the number of cores.
void SetCodecThreadCount(int count);

// Whether `bytes` start with the signature of an image format, supported or not.
bool LooksLikeImage(std::string_view bytes);

absl::Status CheckImageSize(int64_t height, int64_t width);

// Immutable, cheap to copy and thread-safe. Pixels are stored at the file's bit depth, so
// processing a small region of a large image costs little more than decoding and encoding it.
class Image {
 public:
  // Returns the full-resolution pages, upright and with CMYK converted to sRGB. Sizes are checked
  // before any pixel is decoded. A truncated file or an animation is an error.
  static absl::StatusOr<std::vector<Image>> DecodePages(std::string_view bytes);
  // The size of what DecodePages would return, from the headers alone. Zero for a file that it
  // would reject by its headers.
  struct Extent {
    int64_t pixels = 0, bytes = 0;
  };
  static Extent MeasureExtent(std::string_view bytes);
  // The image is encoded with 8 bits per sample.
  explicit Image(const Pixels& pixels);

  Rect bounds() const;
  int64_t channels() const;  // Without alpha.
  bool has_alpha() const;
  SampleType sample_type() const;
  bool is_deep() const;   // Whether it is written with more than 8 bits where possible.
  bool is_array() const;  // Whether it is from a .npy file.
  // For a JPEG, the mean luma quantization step, in [0, 1]. Otherwise 0.
  double jpeg_step() const;

  Pixels Read(const Rect& rect, Alpha alpha = Alpha::kIgnored) const;
  // Returns the minimum and maximum colour value after compositing on black. NaN is ignored.
  std::pair<double, double> FindExtremes() const;
  // The colours of every `stride`-th row and column, from (0, 0).
  Pixels ReadSubsampled(int64_t stride) const;

  // Reads the image as a mask: 1 for each painted pixel, and otherwise 0. Set `is_inverted` if the
  // caller will invert the result, which resolves some ambiguous masks. Other ambiguous masks are
  // an error.
  absl::StatusOr<std::vector<uint8_t>> ExtractPaintedMask(bool is_inverted = false) const;
  // Returns 1 for each pixel with alpha below 0.5, and otherwise 0. The image must have alpha.
  std::vector<uint8_t> ExtractTransparentMask() const;

  Image WithoutAlpha() const;
  // Alpha as a grey image. The image must have alpha.
  Image ExtractAlpha() const;
  Image CropTo(const Rect& rect) const;
  // Bicubic, with the image's edges aligned and colours weighted by alpha. It scales the
  // resolution too. Both sides must grow, or both shrink.
  Image ResizeTo(int64_t height, int64_t width) const;
  // Returns a copy with `patches` pasted in order. The channel counts must match. The values are
  // not rounded before Encode.
  Image Paste(std::span<const Patch> patches) const;
  // Returns a copy with the single-channel `alpha` pasted at (y, x). The image must have alpha.
  Image PasteAlpha(int64_t y, int64_t x, const Pixels& alpha) const;

  // Preserves the sample type, alpha and metadata as far as the format supports them. For a format
  // without alpha, the colours are composited on white. Only TIFF supports multiple pages.
  static absl::StatusOr<std::string> EncodePages(std::span<const Image> pages,
                                                 const EncodeOptions& options);
  absl::StatusOr<std::string> Encode(ImageFormat format,
                                     std::optional<int> jpeg_quality = std::nullopt) const;

  struct Impl;

 private:
  explicit Image(Impl impl);

  std::shared_ptr<const Impl> impl_;
};

// INVALID_ARGUMENT unless `format` can hold `page_count` pages.
absl::Status CheckPageCount(size_t page_count, ImageFormat format);

// If `file` and `options` are both JPEG, and `options` has no quality, returns `file` with filtered
// metadata and without a second compression.
std::optional<std::string> CopyJpeg(std::string_view file, const EncodeOptions& options);

}  // namespace recon
