#include "server/operators/blur_kernels.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "common/limits.h"
#include "common/status.h"

namespace recon::operators {
namespace {

constexpr double kMaxRadius = (kMaxKernelSide - 1) / 2.0;
// A disc is rasterized with this many samples along each side of a pixel.
constexpr int64_t kSubpixelCount = 16;

absl::Status CheckSizeInPixels(double size, double max_size) {
  if (size >= 0.01 && size <= max_size) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("is %g; 0.01 to %g pixels is accepted", size, max_size));
}

// The centres of `count` equal parts of [-half_extent, half_extent].
at::Tensor ComputeBinCenters(double half_extent, int64_t count) {
  return ((2 * at::arange(count, at::kDouble) + 1) / count - 1) * half_extent;
}

// Returns [pixels, points]: the linear interpolation weights of each point on its two adjacent
// pixels.
at::Tensor ComputeLinearWeights(const at::Tensor& points) {
  const double radius = std::ceil(points.abs().max().item<double>() - 1e-6);
  const at::Tensor pixels = at::arange(-radius, radius + 1, at::kDouble).unsqueeze(1);
  return (1 - (pixels - points).abs()).clamp_min(0);
}

}  // namespace

absl::Status CheckKernelSize(int64_t height, int64_t width) {
  if (std::max(height, width) <= kMaxKernelSide) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "is %dx%d; at most %d pixels per side is accepted", width, height, kMaxKernelSide));
}

absl::StatusOr<at::Tensor> NormalizeKernel(const at::Tensor& kernel) {
  RETURN_IF_ERROR(CheckKernelSize(kernel.size(0), kernel.size(1)));
  const at::Tensor values = kernel.to(at::kDouble);
  const auto sum = values.sum().item<double>(), absolute_sum = values.abs().sum().item<double>();
  // A measured kernel can have small negative values. Large negative values indicate a sharpening
  // or edge detection filter.
  if (!(sum > 0 && absolute_sum <= 1.5 * sum && std::isfinite(absolute_sum))) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "sums to %g, and its absolute values to %g; kernel weights must be finite, mostly positive "
        "and not all zero",
        sum, absolute_sum));
  }
  return (values / sum).to(at::kFloat);
}

absl::StatusOr<at::Tensor> MakeGaussianKernel(double std) {
  RETURN_IF_ERROR(CheckSizeInPixels(std, kMaxRadius / 4));
  const double radius = std::round(4 * std);
  const at::Tensor line =
      (at::arange(-radius, radius + 1, at::kDouble) / std).square().mul(-0.5).exp();
  return NormalizeKernel(at::outer(line, line));
}

absl::StatusOr<at::Tensor> MakeMotionKernel(double length, double degrees) {
  RETURN_IF_ERROR(AddErrorContext("length", CheckSizeInPixels(length, 2 * kMaxRadius)));
  if (!(std::abs(degrees) <= 360)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("angle: is %g; -360 to 360 degrees is accepted", degrees));
  }
  // About one point per pixel, so that a horizontal line of length 9 has 9 equal weights.
  const double half_extent = std::max(length - 1, 0.0) / 2;
  const at::Tensor offsets =
      at::linspace(-half_extent, half_extent, std::llround(std::ceil(length)), at::kDouble);
  const double angle = degrees * M_PI / 180;
  return NormalizeKernel(ComputeLinearWeights(-std::sin(angle) * offsets)
                             .mm(ComputeLinearWeights(std::cos(angle) * offsets).t()));
}

absl::StatusOr<at::Tensor> MakeDefocusKernel(double radius) {
  RETURN_IF_ERROR(CheckSizeInPixels(radius, kMaxRadius));
  if (radius <= 0.5) return at::ones({1, 1});
  const double half_extent = std::ceil(radius - 0.5) + 0.5;
  const at::Tensor squares =
      ComputeBinCenters(half_extent, std::llround(2 * half_extent) * kSubpixelCount)
          .to(at::kFloat)
          .square();
  const at::Tensor inside = squares + squares.unsqueeze(1) <= radius * radius;
  return NormalizeKernel(at::avg_pool2d(inside.to(at::kFloat).unsqueeze(0), kSubpixelCount)[0]);
}

}  // namespace recon::operators
