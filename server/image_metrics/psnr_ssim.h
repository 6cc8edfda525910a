// Quality metrics for two [C, H, W] images of the same shape, with values in [0, 1].
#pragma once

#include <ATen/ATen.h>

#include <optional>

namespace recon::image_metrics {

// Returns the PSNR in dB, or infinity for equal images.
double ComputePsnr(const at::Tensor& image, const at::Tensor& reference);

// SSIM (Wang et al. 2004) with scikit-image's defaults: a uniform 7x7 window, sample covariances,
// and the mean over channels. Returns nullopt if the image is smaller than the window.
std::optional<double> ComputeSsim(const at::Tensor& image, const at::Tensor& reference);

}  // namespace recon::image_metrics
