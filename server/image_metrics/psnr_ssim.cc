#include "server/image_metrics/psnr_ssim.h"

#include <cmath>

#include "server/tensor/image_ops.h"

namespace recon::image_metrics {

double ComputePsnr(const at::Tensor& image, const at::Tensor& reference) {
  return -10 * std::log10((image - reference).square_().mean(at::kDouble).item<double>());
}

std::optional<double> ComputeSsim(const at::Tensor& image, const at::Tensor& reference) {
  constexpr int64_t kWindow = 7;
  constexpr double kC1 = 0.01 * 0.01, kC2 = 0.03 * 0.03;
  constexpr double kBesselCorrection = kWindow * kWindow / (kWindow * kWindow - 1.0);
  if (image.size(1) < kWindow || image.size(2) < kWindow) return std::nullopt;
  // Sums 7 elements as 4 + 2 + 1 with whole-row operations; avg_pool2d processes one pixel at a
  // time.
  const auto sum_along_axis = [](const at::Tensor& x, int64_t axis) {
    const at::Tensor pairs = x.slice(axis, 0, -1) + x.slice(axis, 1);
    return (pairs.slice(axis, 0, -5) + pairs.slice(axis, 2, -3))
        .add_(pairs.slice(axis, 4, -1))
        .add_(x.slice(axis, 6));
  };
  const auto mean = [&](const at::Tensor& x) {
    return sum_along_axis(sum_along_axis(x, 1), 2).mul_(1.0 / (kWindow * kWindow));
  };
  // Process blocks that fit in the CPU cache.
  constexpr int64_t kBlockSide = 80;
  double sum = 0, count = 0;
  for (int64_t top = 0; top + kWindow <= image.size(1); top += kBlockSide) {
    for (int64_t left = 0; left + kWindow <= image.size(2); left += kBlockSide) {
      const Rect block =
          Rect{top, left, kBlockSide + kWindow - 1, kBlockSide + kWindow - 1}.IntersectWith(
              tensor::GetBounds(image));
      const at::Tensor a = tensor::Crop(image, block).to(at::kDouble),
                       b = tensor::Crop(reference, block).to(at::kDouble);
      const at::Tensor mean_a = mean(a), mean_b = mean(b);
      const at::Tensor product = mean_a * mean_b, squares = mean_a.square() + mean_b.square();
      const at::Tensor covariance = kBesselCorrection * (mean(a * b) - product);
      const at::Tensor variances = kBesselCorrection * (mean(a.square() + b.square()) - squares);
      const at::Tensor map =
          (2 * product + kC1) * (2 * covariance + kC2) / ((squares + kC1) * (variances + kC2));
      sum += map.sum().item<double>();
      count += static_cast<double>(map.numel());
    }
  }
  return sum / count;
}

}  // namespace recon::image_metrics
