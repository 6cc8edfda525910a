#include "server/pipeline/texture_recovery.h"

#include "server/tensor/image_ops.h"

namespace recon::pipeline {
namespace {

constexpr int64_t kScale = 2;
// The statistics are means over kWindowSide x kWindowSide blocks, each of kBlockSide x kBlockSide
// downsampled pixels.
constexpr int64_t kBlockSide = 4;
constexpr int64_t kWindowSide = 9;
// Detail is limited to this amplitude, so that an edge does not dominate the texture beside it.
constexpr double kMaxDetail = 2 / 255.0;
constexpr double kMinVarianceProduct = 1e-13;

at::Tensor DownsampleBrightness(const at::Tensor& image) {
  return tensor::DownsampleArea(image.mean(0, /*keepdim=*/true), kScale);
}

at::Tensor ApplyBoxFilter(const at::Tensor& image, int64_t side) {
  return at::avg_pool2d(image, side, 1, side / 2, /*ceil_mode=*/false, /*count_include_pad=*/false);
}

at::Tensor ComputeLocalMean(const at::Tensor& image) {
  return ApplyBoxFilter(tensor::DownsampleArea(image, kBlockSide), kWindowSide);
}

}  // namespace

TextureRecoverer::TextureRecoverer(const at::Tensor& noisy)
    : noisy_brightness_(DownsampleBrightness(noisy)) {}

void TextureRecoverer::AddTexture(const at::Tensor& denoised) const {
  const at::Tensor brightness = DownsampleBrightness(denoised);
  const at::Tensor removed = noisy_brightness_ - brightness;
  const at::Tensor detail =
      (brightness - ApplyBoxFilter(brightness, 3)).clamp_(-kMaxDetail, kMaxDetail);
  const at::Tensor squared_correlation =
      ComputeLocalMean(removed * detail).clamp_min(0).square() /
      (ComputeLocalMean(removed.square()) * ComputeLocalMean(detail.square()) +
       kMinVarianceProduct);
  const at::Tensor fraction =
      tensor::UpsampleBilinear(squared_correlation, kBlockSide, tensor::GetBounds(removed));
  denoised.add_(tensor::UpsampleBilinear(fraction * removed, kScale, tensor::GetBounds(denoised)));
}

}  // namespace recon::pipeline
