// Decides which blur, if any, an image has.
#pragma once

#include <ATen/ATen.h>

#include <stop_token>
#include <variant>

#include "server/estimation/blur_estimate.h"

namespace recon::estimation {

struct NoBlur {};
// There are signs of a blur, but no kernel that was found explains the image's edges.
struct UnidentifiedBlur {};
// A tensor is a free-form kernel, as in kernel_fit.h.
using BlurChoice = std::variant<NoBlur, UnidentifiedBlur, ParametricBlur, at::Tensor>;

// `image` has at least kMinSideForBlurEstimate pixels per side, and is on the CPU. It uses a second
// thread.
BlurChoice ChooseBlur(const GreyImage& image, const std::stop_token& stop_token = {});

// Returns the exponent, from 1 to 2.2, that makes the image's values proportional to the light that
// `kernel` blurred. It is 1 unless the image shows otherwise.
double EstimateGamma(const GreyImage& image, const at::Tensor& kernel);

// Returns whether `kernel` explains `image` clearly better when it is rotated by 180 degrees.
bool FitsBetterRotated(const GreyImage& image, const at::Tensor& kernel);

}  // namespace recon::estimation
