#include "server/estimation/noise_estimate.h"

#include <algorithm>
#include <cmath>

#include "server/estimation/patches.h"

namespace recon::estimation {
namespace {

// The values without a derivation are empirical. tests/quality guards their combined effect on PSNR
// for colour images.
struct NoiseConstants {
  // The patch sides of the covariance estimate, in pixels.
  static constexpr int kColorPatchSide = 5;
  static constexpr int kGreyPatchSide = 7;
  static constexpr int kSmallImagePatchSide = 3;
  // In pixels. An image with a shorter side uses kSmallImagePatchSide.
  static constexpr int kSmallImageSide = 24;
  // The approximate maximum number of patches in the covariance estimate.
  static constexpr double kCovariancePatchCount = 40'000;

  // The patch side in pixels, and the approximate maximum patch count, of the detail estimate.
  static constexpr int64_t kDetailPatchSide = 16;
  static constexpr double kDetailPatchCount = 4'000;
  // The quantile of the filter response that represents the flattest patches.
  static constexpr double kDetailQuantile = 0.1;
  // For pure unit noise, that quantile of the RMS response is 0.87 times the filter's gain of 6.
  static constexpr double kDetailGain = 6 * 0.87;

  // The prior was trained with this estimate of the level (models/training/camera_noise.py).
  static constexpr double kLevelQuantile = 0.25;
  // White noise has the same spectral density at half the resolution, and accounts for much of the
  // level. These are the accepted ratios.
  static constexpr double kMaxDensityRatio = 1.3;
  static constexpr double kMaxLevelRatio = 3.5;
};

// Returns [side * side, 6]: an orthonormal basis of the quadratic polynomials on a patch.
at::Tensor MakeQuadraticBasis(int64_t side) {
  const at::Tensor x = at::linspace(-1, 1, side);
  const at::Tensor centered_square = x.square() - x.square().mean();
  const at::Tensor ones = at::ones_like(x);
  const at::Tensor basis = at::stack({ones.kron(ones), ones.kron(x), x.kron(ones), x.kron(x),
                                      ones.kron(centered_square), centered_square.kron(ones)},
                                     1);
  return basis / basis.norm(2, 0);
}

// In a grey image, texture resembles independent noise, so the flattest patches bound the estimate.
double EstimateWhiteNoise(const at::Tensor& image, const at::Tensor& usable) {
  return image.size(0) == 1 ? EstimateBrightnessNoise(image, usable)
                            : EstimateIndependentNoise(image, usable);
}

}  // namespace

NoiseEstimate EstimateNoise(const at::Tensor& image, const at::Tensor& usable) {
  const double white_std = EstimateWhiteNoise(image, usable);
  if (std::min(image.size(1), image.size(2)) < 2 * NoiseConstants::kDetailPatchSide) {
    return {white_std, white_std, /*is_white=*/true};
  }
  const double level = EstimateNoiseLevel(image, usable);
  if (level >= NoiseConstants::kMaxLevelRatio * white_std) return {white_std, level};
  const double coarse_std =
      EstimateWhiteNoise(at::avg_pool2d(image, 2),
                         usable.defined() ? at::avg_pool2d(usable.to(at::kFloat), 2) == 1 : usable);
  return {white_std, level, 2 * coarse_std < NoiseConstants::kMaxDensityRatio * white_std};
}

double EstimateNoiseLevel(const at::Tensor& image, const at::Tensor& usable) {
  constexpr int64_t kSide = NoiseConstants::kDetailPatchSide;
  if (std::min(image.size(1), image.size(2)) < kSide) return 0;
  const at::Tensor patches =
      SamplePatches(image, usable, kSide, NoiseConstants::kDetailPatchCount).flatten(2);
  const at::Tensor basis = MakeQuadraticBasis(kSide);
  const at::Tensor variances =
      patches.matmul(basis).matmul(basis.t()).sub_(patches).square_().mean({1, 2});
  return variances.quantile(NoiseConstants::kLevelQuantile).sqrt().item<double>();
}

double EstimateIndependentNoise(const at::Tensor& image, const at::Tensor& usable) {
  int64_t side =
      image.size(0) == 1 ? NoiseConstants::kGreyPatchSide : NoiseConstants::kColorPatchSide;
  if (std::min(image.size(1), image.size(2)) < NoiseConstants::kSmallImageSide) {
    side = NoiseConstants::kSmallImagePatchSide;
  }
  if (std::min(image.size(1), image.size(2)) < 2 * side) return 0;
  const at::Tensor rows = SamplePatches(image, usable, side, NoiseConstants::kCovariancePatchCount)
                              .flatten(1)
                              .to(at::kDouble);
  at::Tensor eigenvalues = at::linalg_eigvalsh(at::cov(rows.t()));  // In ascending order.
  // The noise eigenvalues are symmetric about their mean, and signal eigenvalues raise the mean
  // above the median.
  while (eigenvalues.mean().item<double>() > eigenvalues[eigenvalues.size(0) / 2].item<double>()) {
    eigenvalues = eigenvalues.slice(0, 0, -1);
  }
  return std::sqrt(std::max(eigenvalues.mean().item<double>(), 0.0));
}

double EstimateBrightnessNoise(const at::Tensor& image, const at::Tensor& usable) {
  const at::Tensor grey = image.mean(0, /*keepdim=*/true);
  const double independent_noise = EstimateIndependentNoise(grey, usable);
  if (std::min(grey.size(1), grey.size(2)) < NoiseConstants::kDetailPatchSide) {
    return independent_noise;
  }
  // Measures the finest detail (Immerkaer 1996) of the flattest patches.
  const at::Tensor detail = SamplePatches(grey, usable, NoiseConstants::kDetailPatchSide,
                                          NoiseConstants::kDetailPatchCount)
                                .diff(2, 2)
                                .diff(2, 3);
  const at::Tensor flat_patch_rms =
      detail.square().mean({1, 2, 3}).quantile(NoiseConstants::kDetailQuantile).sqrt();
  return std::min(independent_noise, flat_patch_rms.item<double>() / NoiseConstants::kDetailGain);
}

}  // namespace recon::estimation
