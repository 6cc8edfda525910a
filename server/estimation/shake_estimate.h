// Estimates a free-form blur kernel from the salient edges of one image.
#pragma once

#include <ATen/ATen.h>

#include <span>
#include <stop_token>
#include <vector>

#include "server/estimation/edge_image.h"

namespace recon::estimation {

// Returns a window of each level of the image's pyramid, starting with the finest.
std::vector<EdgeImage> BuildPyramid(EdgeImage image, const std::stop_token& stop_token = {});

// Returns the kernel, as in kernel_fit.h, that blurred the values raised to the power `gamma`. For
// a sharp image it is narrow, but rarely one pixel.
at::Tensor EstimateShakeKernel(std::span<const EdgeImage> pyramid, double gamma,
                               const std::stop_token& stop_token = {});

}  // namespace recon::estimation
