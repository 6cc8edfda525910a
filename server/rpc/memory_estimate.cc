#include "server/rpc/memory_estimate.h"

#include <algorithm>

#include "common/image/image.h"
#include "common/limits.h"

namespace recon::rpc {
namespace {

constexpr int64_t kStreamBytes = 1 << 20;
constexpr int64_t kSolverBytesPerPixel = 160;
constexpr int64_t kSideCallBytesPerPixel = 110;
constexpr int64_t kLpipsBytesPerPixel = 1500;  // Of one tile.
constexpr int64_t kEstimatorBytesPerPixel = 20;
constexpr int64_t kDetectionTileBytes = 32 << 20;
constexpr int64_t kMaskBytesPerPixel = 2;

Image::Extent MeasureImage(const v1::Image& image) {
  if (!image.has_tensor()) return Image::MeasureExtent(image.file());
  const int64_t values = image.tensor().values_size();
  return {values / std::max(image.tensor().channels(), 1U), values * int64_t{sizeof(float)}};
}

// A decoder's buffer, the image, and a copy for the EXIF rotation.
int64_t EstimateDecodingBytes(const v1::Image& image) { return 3 * MeasureImage(image).bytes; }

int64_t EstimateDecodingBytes(const v1::Degradation& degradation) {
  return EstimateDecodingBytes(degradation.mask().image()) +
         EstimateDecodingBytes(degradation.blur().kernel()) +
         3 * Image::MeasureExtent(degradation.blur().kernel_file()).bytes;
}

}  // namespace

// gRPC's copy and protobuf's.
int64_t EstimateMessageBytes(int64_t request_bytes) { return kStreamBytes + 2 * request_bytes; }

int64_t EstimateMessageBytes(const google::protobuf::Message& request) {
  return EstimateMessageBytes(static_cast<int64_t>(request.ByteSizeLong()));
}

int64_t EstimateMemoryBytes(const v1::DegradeRequest& request) {
  return EstimateMessageBytes(request) + EstimateDecodingBytes(request.image()) +
         EstimateDecodingBytes(request.degradation()) +
         kSideCallBytesPerPixel * MeasureImage(request.image()).pixels;
}

int64_t EstimateMemoryBytes(const v1::ScoreRequest& request, bool lpips) {
  const int64_t pixels = MeasureImage(request.image()).pixels;
  return EstimateMessageBytes(request) + EstimateDecodingBytes(request.image()) +
         EstimateDecodingBytes(request.reference()) + pixels * kSideCallBytesPerPixel +
         (lpips ? kLpipsBytesPerPixel * std::min<int64_t>(pixels, 700 * 700) : 0);
}

int64_t EstimateMemoryBytes(const v1::ReconstructRequest& request) {
  const Image::Extent input_image = MeasureImage(request.image());
  const v1::Degradation& degradation = request.degradation();
  const int64_t factor = std::clamp<int64_t>(degradation.downscale().factor(), 1, kMaxFactor);
  const bool has_float_output =
      request.format() == v1::FORMAT_FLOAT32 || request.format() == v1::FORMAT_NPY;
  const int64_t output_bytes =
      (has_float_output ? 12
                        : CeilDiv(input_image.bytes, std::max<int64_t>(input_image.pixels, 1))) *
      std::min(input_image.pixels * factor * factor, kMaxPixels);
  const v1::Mask& mask = degradation.mask();
  const bool analyzes_whole_image =
      degradation.has_mask()
          ? mask.has_detect() || mask.has_random() || mask.dilate() > 0 || request.return_mask()
          : !request.has_region();
  return EstimateMessageBytes(request) + EstimateDecodingBytes(request.image()) +
         EstimateDecodingBytes(degradation) + (mask.has_detect() ? kDetectionTileBytes : 0) +
         (analyzes_whole_image ? kEstimatorBytesPerPixel : kMaskBytesPerPixel) *
             input_image.pixels +
         3 * output_bytes;
}

int64_t EstimateSolverBytes(int64_t pixel_count) {
  // Up to this size malloc keeps freed images in its heap, with gaps between them.
  constexpr int64_t kMaxHeapPixelCount = 4'000'000, kFragmentationBytesPerPixel = 80;
  return kSolverBytesPerPixel * pixel_count +
         kFragmentationBytesPerPixel * std::min(pixel_count, kMaxHeapPixelCount);
}

int64_t EstimatePreviewBytes(int64_t pixel_count) { return 12 * pixel_count; }

}  // namespace recon::rpc
