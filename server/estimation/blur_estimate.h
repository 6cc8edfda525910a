// Estimates the parametric blur of an image from its power spectrum.
#pragma once

#include <ATen/ATen.h>

#include <optional>

namespace recon::estimation {

struct ParametricBlur {
  enum class Kind : std::uint8_t { kGaussian, kDefocus, kMotion };
  Kind kind = Kind::kGaussian;
  double size = 0;     // Standard deviation, radius or length.
  double degrees = 0;  // The angle, for kMotion.
};

// `blur` must be valid.
at::Tensor MakeKernel(const ParametricBlur& blur);

inline constexpr int64_t kMinSideForBlurEstimate = 64;

struct GreyImage {
  at::Tensor values;  // [1, H, W]
  double noise = 0;
  // Detail that is weaker than white noise of this standard deviation may be a compression
  // artifact.
  double compression_noise_std = 0;
  at::Tensor weight;  // [1, H, W]: 1 for pixels to use, 0 for others. Undefined: all are used.
};

// Returns nullopt if `image` is as sharp as a typical photo.
std::optional<ParametricBlur> EstimateBlur(const GreyImage& image);

// Returns a blur near `given` that fits `image` significantly better, if there is one. The size of
// a Gaussian or a disc is only reduced: an underestimate is harmless, and an overestimate causes
// ringing.
std::optional<ParametricBlur> CorrectBlur(const GreyImage& image, const ParametricBlur& given);

}  // namespace recon::estimation
