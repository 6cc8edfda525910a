#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/image/formats/formats.h"
#include "common/image/formats/jpeg_segments.h"
#include "common/status.h"

namespace recon {
namespace {

VipsBandFormat ChooseSampleFormat(ImageFormat format, VipsBandFormat requested) {
  if (format == ImageFormat::kNpy) return VIPS_FORMAT_FLOAT;
  if (format == ImageFormat::kTiff || requested == VIPS_FORMAT_UCHAR) return requested;
  return format == ImageFormat::kPng ? VIPS_FORMAT_USHORT : VIPS_FORMAT_UCHAR;
}

Metadata SelectMetadata(const Metadata& metadata, const EncodeOptions& options) {
  if (!options.strip_metadata) return metadata;
  return {.color_space = metadata.color_space, .orientation = metadata.orientation};
}

Page MakePage(const Image::Impl& impl, const EncodeOptions& options) {
  const VipsBandFormat depth = ChooseSampleFormat(options.format, impl.depth);
  // An array has a fourth channel only if the input array had one.
  const bool holds_alpha = options.format != ImageFormat::kJpeg &&
                           (options.format != ImageFormat::kNpy || impl.is_array);
  VImage pixels = impl.GetColors(depth, holds_alpha ? Alpha::kIgnored : Alpha::kOnWhite);
  const std::array grey = {VIPS_INTERPRETATION_B_W, VIPS_INTERPRETATION_GREY16};
  const std::array rgb = {VIPS_INTERPRETATION_sRGB, VIPS_INTERPRETATION_RGB16};
  const auto interpretation =
      (pixels.bands() == 1 ? grey : rgb)[depth == VIPS_FORMAT_USHORT ? 1 : 0];
  if (holds_alpha && !impl.alpha.is_null())
    pixels = pixels.bandjoin(ConvertSamples(impl.alpha, depth));
  return {.pixels = pixels.copy(VImage::option()->set("interpretation", interpretation)),
          .metadata = SelectMetadata(impl.metadata, options),
          .stop_token = options.stop_token};
}

std::string WritePages(std::span<Page> pages, const EncodeOptions& options) {
  switch (options.format) {
    case ImageFormat::kPng:
      return WritePng(std::move(pages[0]));
    case ImageFormat::kJpeg:
      return WriteJpeg(std::move(pages[0]), options.jpeg_quality.value_or(kDefaultJpegQuality));
    case ImageFormat::kWebp:
      return WriteWebp(std::move(pages[0]));
    case ImageFormat::kTiff:
      return WriteTiff(pages);
    case ImageFormat::kNpy:
      return WriteNpy(pages[0].pixels);
  }
  std::unreachable();
}

}  // namespace

absl::Status CheckPageCount(size_t page_count, ImageFormat format) {
  if (page_count == 1 || format == ImageFormat::kTiff) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "has %d pages, and the output's format holds one; write a TIFF file", page_count));
}

absl::StatusOr<std::string> Image::EncodePages(std::span<const Image> pages,
                                               const EncodeOptions& options) {
  RETURN_IF_ERROR(CheckPageCount(pages.size(), options.format));
  try {
    std::vector<Page> stored_pages;
    for (const Image& page : pages) stored_pages.push_back(MakePage(*page.impl_, options));
    return WritePages(stored_pages, options);
  } catch (const vips::VError&) {
    vips_error_clear();
    if (options.stop_token.stop_requested()) return absl::CancelledError();
    return absl::InternalError("the image could not be encoded");
  }
}

absl::StatusOr<std::string> Image::Encode(ImageFormat format,
                                          std::optional<int> jpeg_quality) const {
  return EncodePages({this, 1}, {format, jpeg_quality});
}

std::optional<std::string> CopyJpeg(std::string_view file, const EncodeOptions& options) {
  if (options.format != ImageFormat::kJpeg || options.jpeg_quality ||
      DetectFormat(file).value_or(FileFormat{}).read != ReadJpeg) {
    return std::nullopt;
  }
  return ReplaceJpegMetadata(file, SelectMetadata(ReadJpegMetadata(file), options));
}

}  // namespace recon
