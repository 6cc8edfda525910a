// The result is the copy plus a correction c, which is 0 outside the hole and solves
//   (L + mu) c = sum over neighbours of (source gradient - copy's gradient) + mu (estimate - copy)
// where L is the Laplacian. The term in mu keeps a mismatch from tinting the whole hole.
#include "server/inpainting/gradient_blend.h"

#include <algorithm>
#include <cmath>

#include "server/operators/conjugate_gradients.h"
#include "server/tensor/cv_mat.h"
#include "server/tensor/fft_convolver.h"
#include "server/tensor/image_ops.h"

namespace recon::inpainting {
namespace {

// A correction decays over this fraction of the crop's shorter side.
constexpr double kDecayFraction = 0.2;
// The root mean square error at which the solve stops. It is a quarter of an 8-bit level.
constexpr double kMaxError = 0.002;
constexpr int kMaxIterationCount = 50;

}  // namespace

tensor::Iterations BlendCopies(const OffsetLevel& level, OffsetMap map, Rect crop, Blend& blend) {
  const double mu =
      std::pow(kDecayFraction * static_cast<double>(std::min(crop.height, crop.width)), -2);
  const auto get_color = [&](cv::Point p) { return cv::Vec3f(level.features(p).val); };
  // The gradient from q to p in the source at `offset`, or 0 if that has a missing pixel.
  const auto get_gradient = [&](cv::Point p, cv::Point q, cv::Point offset) {
    return level.IsSource(p + offset) && level.IsSource(q + offset)
               ? get_color(p + offset) - get_color(q + offset)
               : cv::Vec3f();
  };

  const at::Tensor copy = at::zeros({3, crop.height, crop.width});
  const at::Tensor right_side = at::zeros_like(copy);
  blend.mismatch = at::zeros({1, crop.height, crop.width});
  auto copy_values = copy.accessor<float, 3>();
  auto right_side_values = right_side.accessor<float, 3>();
  auto mismatches = blend.mismatch.accessor<float, 3>()[0];
  for (const cv::Point p : level.ListHolePixels()) {
    const cv::Vec3f color = get_color(p + map(p));
    cv::Vec3f sum = mu * (get_color(p) - color);
    double mismatch = level.IsSource(p + map(p)) ? 0 : 1;
    for (const cv::Point direction : kDirections) {
      const cv::Point q = p + direction;
      if (!level.Contains(q) || map(q) == map(p)) continue;
      cv::Vec3f gradient = get_gradient(p, q, map(p));
      if (level.IsInHole(q)) gradient = (gradient + get_gradient(p, q, map(q))) / 2;
      const cv::Vec3f jump = gradient - (color - get_color(q + map(q)));
      sum += jump;
      mismatch = std::max(mismatch, cv::norm(jump));
    }
    for (int c = 0; c < 3; ++c) {
      copy_values[c][p.y - crop.y][p.x - crop.x] = color[c];
      right_side_values[c][p.y - crop.y][p.x - crop.x] = sum[c];
    }
    mismatches[p.y - crop.y][p.x - crop.x] = static_cast<float>(mismatch);
  }
  co_yield {};

  const at::Tensor hole = tensor::Crop(tensor::FromMat(level.hole_mask), crop).to(at::kFloat);
  const Rect size = tensor::GetBounds(hole);
  const tensor::FftConvolver convolver(size, at::kCPU);
  const at::Tensor difference = at::tensor({1.F, -1.F});
  const at::Tensor inverse =
      (tensor::ComputePower(convolver.ComputeSpectrum(difference.view({1, 2}))) +
       tensor::ComputePower(convolver.ComputeSpectrum(difference.view({2, 1}))) + mu)
          .reciprocal_();
  const operators::LinearSystem system{
      .apply =
          [&](const at::Tensor& c) { return tensor::ApplyLaplacian(c).add_(c, mu).mul_(hole); },
      .precondition =
          [&](const at::Tensor& r) { return convolver.Filter(r, inverse, size) * hole; },
      .tolerance = mu * kMaxError * kMaxError * static_cast<double>(copy.numel()),
      .max_iterations = kMaxIterationCount};
  at::Tensor correction;
  co_yield std::ranges::elements_of(
      operators::IterateConjugateGradients(system, right_side, correction));
  blend.image = copy.add_(correction);
}

}  // namespace recon::inpainting
