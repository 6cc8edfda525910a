// Estimates the standard deviation of the noise in `image`, which is [C, H, W] on 0..1. Clipped and
// constant areas are excluded, and the result is 0 if the image is too small. `usable`, if defined,
// is a bool [1, H, W] that is false for other pixels to exclude.
#pragma once

#include <ATen/ATen.h>

namespace recon::estimation {

struct NoiseEstimate {
  double white_std = 0;   // Of the part that is independent between pixels and channels.
  double level = 0;       // From EstimateNoiseLevel.
  bool is_white = false;  // Whether `white_std` describes all of the noise.
};

NoiseEstimate EstimateNoise(const at::Tensor& image, const at::Tensor& usable = {});

// Returns the root mean square of the flattest 16x16 patches, less their quadratic trend. It
// includes noise with a grain of several pixels, and any texture that covers the whole image.
double EstimateNoiseLevel(const at::Tensor& image, const at::Tensor& usable = {});

// Estimates noise that is independent between values, from the smallest eigenvalues of the
// covariance of small patches (Chen, Zhu and Heng 2015). In a colour image, texture has little
// effect on it, since texture is correlated across channels.
double EstimateIndependentNoise(const at::Tensor& image, const at::Tensor& usable = {});

// Estimates the noise in the mean of the channels, which includes noise that is correlated across
// channels. It overestimates on a sharp image with no flat area.
double EstimateBrightnessNoise(const at::Tensor& image, const at::Tensor& usable = {});

}  // namespace recon::estimation
