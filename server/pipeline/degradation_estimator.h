// Estimates the noise and the blur that a request omits.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "common/image/image.h"
#include "server/estimation/blur_choice.h"
#include "server/estimation/noise_estimate.h"
#include "server/pipeline/request.h"
#include "server/pipeline/value_range.h"

namespace recon::pipeline {

// Reads `region` and, if it is small, its surroundings. The constructor measures the noise once for
// all methods.
class DegradationEstimator {
 public:
  // Estimated noise levels are relative to the span of `range`. EstimateBlur and SuggestBlur
  // require `is_blurred`.
  DegradationEstimator(const Image& input_image, const Rect& region, const ValueRange& range,
                       bool is_blurred, const std::stop_token& stop_token);

  solvers::NoiseModel ChooseNoiseModel() const;
  double GetNoiseStd(solvers::NoiseModel noise_model) const;
  absl::StatusOr<estimation::BlurChoice> EstimateBlur(const std::stop_token& stop_token) const;
  // Returns nullopt unless a variant of `given`, which must be valid, fits significantly better: a
  // parametric blur of a similar size, or the kernel rotated by 180 degrees.
  std::optional<BlurDegradation> SuggestBlur(const BlurDegradation& given) const;
  // `blur` is valid, and not unknown.
  double EstimateGamma(const BlurDegradation& blur) const;

 private:
  bool CanEstimateBlur() const;
  estimation::GreyImage MakeGreyImage() const;

  at::Tensor values_;
  at::Tensor grey_;    // Only for a blurred image.
  at::Tensor usable_;  // False for hidden pixels and outliers. Undefined if there are none.
  double jpeg_step_;
  estimation::NoiseEstimate noise_;
  std::optional<double> brightness_noise_;  // Only for a blurred image.
};

// Returns the noise level that suppresses ringing from model error: real camera motion is not
// straight, and a real defocus disc is not uniform.
double ComputeModelErrorNoise(const estimation::ParametricBlur& estimated);

}  // namespace recon::pipeline
