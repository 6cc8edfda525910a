#include "server/rpc/images.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "common/status.h"

namespace recon::rpc {
namespace {

absl::StatusOr<Image> ReadTensor(const v1::Tensor& tensor) {
  const int64_t height = tensor.height(), width = tensor.width(), channels = tensor.channels();
  RETURN_IF_ERROR(CheckImageSize(height, width));
  if (channels != 1 && channels != 3) {
    return absl::InvalidArgumentError(
        absl::StrFormat("has %d channels; 1 or 3 is accepted", channels));
  }
  if (tensor.values_size() != height * width * channels) {
    return absl::InvalidArgumentError(
        absl::StrFormat("has %d values; %dx%d pixels of %d channels need %d", tensor.values_size(),
                        width, height, channels, height * width * channels));
  }
  return Image({height, width, channels, {tensor.values().begin(), tensor.values().end()}});
}

absl::Status CheckValues(const Image& image) {
  if (image.sample_type() != SampleType::kOther) return absl::OkStatus();
  const auto is_finite = [](const Image& part) {
    return std::ranges::all_of(part.Read(part.bounds()).values,
                               [](float value) { return std::isfinite(value); });
  };
  if (is_finite(image) && (!image.has_alpha() || is_finite(image.ExtractAlpha()))) return {};
  return absl::InvalidArgumentError("contains NaN or infinity; only finite values are accepted");
}

}  // namespace

absl::StatusOr<std::vector<Image>> ReadPages(const v1::Image& image) {
  if (image.source_case() == v1::Image::SOURCE_NOT_SET) {
    return absl::InvalidArgumentError("is not set; a file or a tensor is required");
  }
  std::vector<Image> pages;
  if (image.has_tensor()) {
    ASSIGN_OR_RETURN(const Image page, ReadTensor(image.tensor()));
    pages.push_back(page);
  } else {
    ASSIGN_OR_RETURN(pages, Image::DecodePages(image.file()));
  }
  for (const Image& page : pages) RETURN_IF_ERROR(CheckValues(page));
  return pages;
}

absl::StatusOr<Image> ReadImage(const v1::Image& image) {
  ASSIGN_OR_RETURN(const std::vector<Image> pages, ReadPages(image));
  if (pages.size() == 1) return pages[0];
  return absl::InvalidArgumentError(
      absl::StrFormat("has %d pages; a single page is required", pages.size()));
}

absl::StatusOr<Encoding> ReadEncoding(v1::Format format, uint32_t jpeg_quality,
                                      bool strip_metadata) {
  if (!v1::Format_IsValid(format)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("format: is %d; 0 to %d is accepted", format, v1::Format_MAX));
  }
  if (jpeg_quality > 100) {
    return absl::InvalidArgumentError(
        absl::StrFormat("jpeg_quality: is %d; 1 to 100 is accepted", jpeg_quality));
  }
  const std::map<v1::Format, ImageFormat> formats = {
      {v1::FORMAT_UNSPECIFIED, ImageFormat::kPng}, {v1::FORMAT_PNG, ImageFormat::kPng},
      {v1::FORMAT_JPEG, ImageFormat::kJpeg},       {v1::FORMAT_WEBP, ImageFormat::kWebp},
      {v1::FORMAT_TIFF, ImageFormat::kTiff},       {v1::FORMAT_FLOAT32, ImageFormat::kNpy},
      {v1::FORMAT_NPY, ImageFormat::kNpy}};
  Encoding encoding{.options = {.format = formats.at(format), .strip_metadata = strip_metadata},
                    .is_raw = format == v1::FORMAT_FLOAT32};
  if (jpeg_quality > 0) encoding.options.jpeg_quality = jpeg_quality;
  return encoding;
}

absl::StatusOr<std::string> WritePages(std::span<const Image> pages, const Encoding& encoding) {
  if (!encoding.is_raw) return Image::EncodePages(pages, encoding.options);
  const std::vector<float> values = pages[0].Read(pages[0].bounds(), Alpha::kOnWhite).values;
  return std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
}

v1::Shape GetShape(const Image& image) {
  v1::Shape shape;
  shape.set_channels(image.channels());
  shape.set_height(image.bounds().height);
  shape.set_width(image.bounds().width);
  return shape;
}

}  // namespace recon::rpc
