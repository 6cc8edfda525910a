// A filter W undoes the kernel's phase, and whitens the gradients g. If W g consists of independent
// Laplacian values of unknown scale, the negative log likelihood of g is log mean |W g| minus the
// mean of log |W| over the frequencies (as in Bell and Sejnowski 1995). The second term removes any
// preference for no blur.
#include "server/estimation/kernel_cost.h"

#include <array>
#include <cmath>
#include <numbers>

#include "server/tensor/fft_convolver.h"
#include "server/tensor/image_ops.h"

namespace recon::estimation {
namespace {

// The values are empirical. Frequencies are in cycles per pixel.
constexpr double kNoisePower = 0.02;    // Relative to the image's, at the same frequency.
constexpr double kMaxFrequency = 0.15;  // Of a Gaussian weight. Finer detail is mostly noise.
constexpr double kRingWidth = 1 / 32.0;
constexpr double kSectorCount = 24;
constexpr int64_t kPadding = 24;
constexpr int64_t kIgnoredBorder = 8;
constexpr double kEpsilon = 1e-12;

// Returns [frequencies, taps]: the Fourier transform about the centre tap.
at::Tensor MakeFourierMatrix(const at::Tensor& frequencies, int64_t tap_count) {
  const at::Tensor angles = at::outer(-2 * std::numbers::pi * frequencies,
                                      at::arange(tap_count, at::kFloat) - tap_count / 2);
  return at::polar(at::ones_like(angles), angles);
}

// Returns the weighted mean of `power` in bins of unit width, interpolated at each `coordinate`.
at::Tensor AverageInBins(const at::Tensor& power, const at::Tensor& weights,
                         const at::Tensor& coordinate) {
  const at::Tensor bins = coordinate.to(at::kLong).flatten();
  const at::Tensor means = (at::bincount(bins, (power * weights).flatten()) + kEpsilon) /
                           (at::bincount(bins, weights.flatten()) + kEpsilon);
  const at::Tensor logarithms = means.log().to(at::kFloat);
  const at::Tensor position =
      (coordinate - 0.5).clamp_(0, static_cast<double>(means.numel()) - 1.001);
  const at::Tensor index = position.to(at::kLong);
  return at::lerp(logarithms.take(index), logarithms.take(index + 1), position - index).exp_();
}

}  // namespace

double ComputeKernelCost(const EdgeImage& window, const at::Tensor& kernel) {
  const Rect bounds = tensor::GetBounds(window.values);
  const std::array grid = {tensor::RoundUpToFastFftSize(bounds.height + kPadding, 2),
                           tensor::RoundUpToFastFftSize(bounds.width + kPadding, 2)};
  const at::Tensor frequency_y = at::fft_fftfreq(grid[0]);
  const at::Tensor frequency_x = at::fft_rfftfreq(grid[1]);
  const at::Tensor radius = at::hypot(frequency_y.unsqueeze(1), frequency_x);
  const at::Tensor spectrum = MakeFourierMatrix(frequency_y, kernel.size(0))
                                  .mm(kernel.to(at::kComplexFloat))
                                  .mm(MakeFourierMatrix(frequency_x, kernel.size(1)).t());
  const at::Tensor power = tensor::ComputePower(spectrum);
  const at::Tensor gradients = at::fft_rfft2(ComputeGradients(window.values), grid);

  const at::Tensor lowpass = (radius / kMaxFrequency).square_().neg_().exp_();
  const at::Tensor frequency_weights = lowpass.square();
  // The mean power at each radius and in each direction is whitened too, so that neither the lens's
  // softness nor a scene of parallel lines counts as a blur.
  const at::Tensor gradient_power = tensor::ComputePower(gradients).sum(0);
  const at::Tensor half_turns = at::atan2(frequency_y.unsqueeze(1), frequency_x) / std::numbers::pi;
  at::Tensor squared_gain = (power + kNoisePower).reciprocal_();
  squared_gain /=
      AverageInBins(gradient_power * squared_gain, at::ones_like(radius), radius / kRingWidth);
  squared_gain /= AverageInBins(gradient_power * squared_gain, frequency_weights,
                                (half_turns + 0.5) * kSectorCount + 0.5);
  const at::Tensor filter =
      spectrum.conj() * (squared_gain / (power + kEpsilon)).sqrt_().mul_(lowpass);
  const at::Tensor whitened =
      tensor::Crop(at::fft_irfft2(gradients * filter, grid), bounds.ExpandBy(-kIgnoredBorder));
  const at::Tensor mean_log_gain =
      (squared_gain.log() * frequency_weights).sum() / (2 * frequency_weights.sum());
  return ((whitened.square().sum(0).sqrt_().mean() + kEpsilon).log() - mean_log_gain)
      .item<double>();
}

double ComputeComplexityCost(const EdgeImage& window, const at::Tensor& kernel) {
  const auto pixel_count = static_cast<double>(window.values.numel());
  // Adjacent taps are not independent, and a kernel's trail is a few taps wide.
  constexpr double kParametersPerTap = 0.6;
  return kParametersPerTap * kernel.count_nonzero().item<double>() * std::log(pixel_count) /
         (2 * pixel_count);
}

}  // namespace recon::estimation
