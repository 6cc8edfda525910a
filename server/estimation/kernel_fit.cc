#include "server/estimation/kernel_fit.h"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

#include "server/tensor/cv_mat.h"
#include "server/tensor/image_ops.h"

namespace recon::estimation {
namespace {

// Returns [new size, size]: linear interpolation from `size` taps to `scale` times their spacing.
at::Tensor MakeScalingMatrix(int64_t size, double scale) {
  const double radius = static_cast<double>(size - 1) / 2;
  const double scaled_radius = std::ceil(radius * scale + std::max(scale - 1, 0.0));
  const at::Tensor positions = at::arange(-scaled_radius, scaled_radius + 1).unsqueeze(1) / scale;
  const at::Tensor distances = (positions - (at::arange(size) - radius)).abs();
  return (1 - distances * std::min(scale, 1.0)).clamp_min(0).to(at::kFloat);
}

}  // namespace

// By FISTA (Beck and Teboulle 2009) on the normal equations, whose matrix is the autocorrelation of
// `sharp`.
at::Tensor FitKernel(const tensor::FftConvolver& convolver, const at::Tensor& sharp,
                     const at::Tensor& blurred, const at::Tensor& initial, double ridge) {
  constexpr int kIterationCount = 30;
  const Rect support{0, 0, initial.size(0), initial.size(1)};
  const Rect lags{0, 0, 2 * support.height - 1, 2 * support.width - 1};
  at::Tensor target = at::zeros_like(initial);
  at::Tensor power = at::zeros({});
  for (const int64_t axis : {0, 1}) {
    const at::Tensor spectrum = convolver.ComputeSpectrum(sharp[axis]);
    target += convolver.Filter(blurred.narrow(0, axis, 1), spectrum.conj_physical(), support)[0];
    power = power + tensor::ComputePower(spectrum);
  }
  // An L1 penalty removes the taps that chance correlations of unexplained texture would produce.
  constexpr double kMinStandardErrors = 0.8;
  target -= kMinStandardErrors *
            std::sqrt((blurred.square().mean() * sharp.square().sum()).item<double>());
  const at::Tensor impulse = at::zeros({1, support.height, support.width});
  impulse[0][-1][-1] = 1;
  const tensor::FftConvolver lag_convolver(lags, at::kCPU);
  const at::Tensor gram =
      lag_convolver.ComputeSpectrum(convolver.Filter(impulse, power + ridge, lags)[0]);
  const double step = 1 / (gram.abs().max().item<double>() + 1e-12);

  at::Tensor kernel = initial;
  at::Tensor extrapolated = initial;
  for (int i = 0; i < kIterationCount; ++i) {
    const at::Tensor product =
        tensor::Crop(lag_convolver.Filter(extrapolated.unsqueeze(0), gram, lags),
                     support.TranslateBy(support.height - 1, support.width - 1))[0];
    const at::Tensor next = at::add(extrapolated, target - product, step).clamp_min_(0);
    extrapolated = at::lerp(next, kernel, -i / (i + 3.0));
    kernel = next;
  }
  const auto sum = kernel.sum().item<double>();
  return sum > 1e-6 ? kernel / sum : initial;
}

at::Tensor PruneKernel(const at::Tensor& kernel) {
  constexpr double kMinFraction = 0.02;  // Of the maximum.
  constexpr double kMinComponentWeight = 0.04;
  const at::Tensor is_strong = kernel > kMinFraction * kernel.max();
  cv::Mat label_matrix;
  cv::connectedComponents(tensor::ToMat(is_strong.unsqueeze(0)), label_matrix);
  const at::Tensor labels = tensor::FromMat(label_matrix)[0].to(at::kLong);
  const at::Tensor strong = kernel * is_strong;
  const at::Tensor weights = at::bincount(labels.flatten(), strong.flatten());
  const at::Tensor is_kept = weights >= weights.max().clamp_max(kMinComponentWeight);
  const at::Tensor pruned = strong * is_kept.index({labels});
  return pruned / pruned.sum();
}

// By Richardson-Lucy deconvolution, which preserves the sum and the sign.
at::Tensor ThinKernel(const at::Tensor& kernel) {
  constexpr double kEdgeStd = 0.6;  // In pixels.
  constexpr int kIterationCount = 15;
  const auto soften = [](const cv::Mat& values) {
    cv::Mat softened;
    cv::GaussianBlur(values, softened, {5, 5}, kEdgeStd, kEdgeStd, cv::BORDER_CONSTANT);
    return softened;
  };
  const cv::Mat thick = tensor::ToMat(kernel.unsqueeze(0));
  cv::Mat thin = thick.clone();
  for (int i = 0; i < kIterationCount; ++i) thin = thin.mul(soften(thick / (soften(thin) + 1e-9)));
  const at::Tensor result = tensor::FromMat(thin)[0];
  return result / result.sum();
}

at::Tensor CenterKernel(const at::Tensor& kernel, int64_t margin, int64_t max_radius) {
  std::vector<int64_t> padding;  // In the order of constant_pad_nd. A negative value crops.
  for (const int64_t axis : {1, 0}) {
    const at::Tensor profile = kernel.sum(1 - axis);
    const int64_t center =
        std::llround((profile * at::arange(profile.size(0))).sum().item<double>());
    const auto extent = (profile.nonzero() - center).abs().max().item<int64_t>();
    const int64_t radius = std::min(extent + margin, max_radius);
    padding.insert(padding.end(), {radius - center, center + radius + 1 - profile.size(0)});
  }
  const at::Tensor centered = at::constant_pad_nd(kernel, padding);
  const auto sum = centered.sum().item<double>();
  return sum > 0 ? centered / sum : at::ones({1, 1});
}

at::Tensor ScaleKernel(const at::Tensor& kernel, double scale) {
  const at::Tensor scaled = MakeScalingMatrix(kernel.size(0), scale)
                                .mm(kernel)
                                .mm(MakeScalingMatrix(kernel.size(1), scale).t());
  return scaled / scaled.sum();
}

double ComputeKernelStd(const at::Tensor& kernel) {
  const cv::Moments moments = cv::moments(tensor::ToMat(kernel.unsqueeze(0)));
  return std::sqrt((moments.mu20 + moments.mu02) / 2 +
                   std::hypot((moments.mu20 - moments.mu02) / 2, moments.mu11));
}

}  // namespace recon::estimation
