#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "common/image/formats/formats.h"
#include "common/limits.h"
#include "common/status.h"

namespace recon {
namespace {

constexpr const char* kSupportedFormats = "PNG, JPEG, WebP, TIFF, HEIC, AVIF and .npy are accepted";

// Discards libvips' error text: its buffer is shared by all threads, so the text could belong to
// another request.
template <class Function>
auto CatchCodecError(const Function& function) -> decltype(function()) {
  try {
    return function();
  } catch (const vips::VError&) {
    vips_error_clear();
    return MakeCorruptFileError();
  }
}

VImage ToRgbOrGrey(const VImage& image) {
  switch (image.interpretation()) {
    case VIPS_INTERPRETATION_CMYK:
      return image.icc_transform(
          "srgb", VImage::option()->set("embedded", true)->set("input_profile", "cmyk"));
    case VIPS_INTERPRETATION_LAB:
    case VIPS_INTERPRETATION_LABQ:
    case VIPS_INTERPRETATION_LABS:
      return image.colourspace(VIPS_INTERPRETATION_sRGB);
    default:
      return image;
  }
}

// Checks all sizes against the limits.
PageHeaders ReadHeaders(std::string_view bytes) {
  if (bytes.empty()) return absl::InvalidArgumentError("is an empty file");
  const std::optional<FileFormat> format = DetectFormat(bytes);
  if (!format) {
    return absl::InvalidArgumentError(
        absl::StrFormat("is not an image (%d bytes, starting \"%s\"); %s", bytes.size(),
                        absl::CHexEscape(bytes.substr(0, 12)), kSupportedFormats));
  }
  if (format->read == nullptr) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "is in the %s format, which is not supported; %s", format->name, kSupportedFormats));
  }
  InitVips();
  ASSIGN_OR_RETURN(std::vector<PageHeader> headers,
                   CatchCodecError([&] { return format->read(bytes); }));
  int64_t pixel_count = 0;
  for (const PageHeader& header : headers) {
    RETURN_IF_ERROR(CheckImageSize(header.height, header.width));
    pixel_count += header.height * header.width;
  }
  if (pixel_count <= kMaxPixels) return headers;
  return absl::InvalidArgumentError(
      absl::StrFormat("has %d pages of %d pixels in all; up to %d are accepted", headers.size(),
                      pixel_count, kMaxPixels));
}

VImage ApplyOrientation(const VImage& stored, Metadata& metadata) {
  constexpr int kFirstTransposedOrientation = 5;
  const int orientation = std::exchange(metadata.orientation, std::nullopt).value_or(1);
  if (orientation == 1) return stored;
  metadata.layout_tags.clear();
  if (orientation >= kFirstTransposedOrientation) TransposeResolution(metadata);
  VImage tagged = stored.copy();
  tagged.set(VIPS_META_ORIENTATION, orientation);
  return tagged.autorot();
}

absl::StatusOr<Image::Impl> DecodeImpl(const PageHeader& header) {
  ASSIGN_OR_RETURN(Page page, header.decode());
  if (GetBounds(page.pixels) != Rect{0, 0, header.height, header.width} ||
      vips_band_format_iscomplex(page.pixels.format()) != 0) {
    return MakeCorruptFileError();
  }
  const VImage image =
      ApplyOrientation(ToRgbOrGrey(page.pixels.copy_memory()), page.metadata).copy_memory();
  page.metadata.color_space.icc_profile = GetBlob(image, VIPS_META_ICC_NAME);
  const int bands = image.bands() >= 3 ? 3 : 1;
  return Image::Impl{.color = image.extract_band(0, VImage::option()->set("n", bands)),
                     .alpha = image.bands() > bands ? image[bands] : VImage(),
                     .metadata = std::move(page.metadata),
                     .is_array = page.is_array,
                     .depth = image.format(),
                     .jpeg_step = page.jpeg_step};
}

}  // namespace

bool LooksLikeImage(std::string_view bytes) { return DetectFormat(bytes).has_value(); }

absl::Status CheckImageSize(int64_t height, int64_t width) {
  if (std::min(height, width) >= 1 && std::max(height, width) <= kMaxSide &&
      height * width <= kMaxPixels) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrFormat("is %dx%d; 1 to %d pixels a side, and %d in all, are accepted", width, height,
                      kMaxSide, kMaxPixels));
}

Image::Extent Image::MeasureExtent(std::string_view bytes) {
  Extent extent;
  for (const PageHeader& header : ReadHeaders(bytes).value_or(std::vector<PageHeader>())) {
    extent.pixels += header.height * header.width;
    extent.bytes += header.height * header.width * header.bytes_per_pixel;
  }
  return extent;
}

absl::StatusOr<std::vector<Image>> Image::DecodePages(std::string_view bytes) {
  ASSIGN_OR_RETURN(const std::vector<PageHeader> headers, ReadHeaders(bytes));
  std::vector<Image> pages;
  for (const PageHeader& header : headers) {
    ASSIGN_OR_RETURN(Impl impl, CatchCodecError([&] { return DecodeImpl(header); }));
    pages.push_back(Image(std::move(impl)));
  }
  return pages;
}

}  // namespace recon
