#include "server/rpc/memory_estimate.h"

#include "common/limits.h"
#include "server/tensor/pixels.h"
#include "tests/support/images.h"
#include "tests/support/testing.h"

namespace recon::rpc {
namespace {

constexpr int64_t kPixelCount = 600 * 800;

// The file is black, so it is far smaller than its pixels.
v1::ReconstructRequest MakeRequest() {
  const Image image(tensor::ToPixels(at::zeros({3, 600, 800})));
  v1::ReconstructRequest request;
  request.mutable_image()->set_file(GetValueOrThrow(image.Encode(ImageFormat::kJpeg)));
  return request;
}

int64_t EstimateBytesPerPixel(const v1::ReconstructRequest& request) {
  return (EstimateMemoryBytes(request) - EstimateMessageBytes(request)) / kPixelCount;
}

TEST(MemoryEstimateTest, CountsDecodedPixelsAndNotFileBytes) {
  // Three copies of 3 bytes to decode, 20 bytes to estimate the noise, and three copies to encode.
  EXPECT_EQ(EstimateBytesPerPixel(MakeRequest()), 9 + 20 + 9);
}

TEST(MemoryEstimateTest, MaskIsDecodedTooAndSkipsTheNoiseEstimate) {
  v1::ReconstructRequest request = MakeRequest();
  *request.mutable_degradation()->mutable_mask()->mutable_image() = request.image();
  EXPECT_EQ(EstimateBytesPerPixel(request), 9 + 9 + 2 + 9);
}

TEST(MemoryEstimateTest, OutputGrowsWithTheFactorAndTheSampleSize) {
  v1::ReconstructRequest request = MakeRequest();
  request.mutable_degradation()->mutable_downscale()->set_factor(4);
  request.set_format(v1::FORMAT_FLOAT32);
  EXPECT_EQ(EstimateBytesPerPixel(request), 9 + 20 + 3 * 12 * 16);
}

TEST(MemoryEstimateTest, InvalidInputIsLeftForValidationToReject) {
  v1::ReconstructRequest request = MakeRequest();
  request.mutable_degradation()->mutable_downscale()->set_factor(UINT32_MAX);
  EXPECT_EQ(EstimateBytesPerPixel(request), 9 + 20 + 9 * kMaxFactor * kMaxFactor);
  request.mutable_image()->set_file("not an image");
  EXPECT_EQ(EstimateMemoryBytes(request), EstimateMessageBytes(request));
}

}  // namespace
}  // namespace recon::rpc
