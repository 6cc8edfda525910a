// Scores a blur kernel by how sparse the image's gradients become when it is undone.
#pragma once

#include <ATen/ATen.h>

#include "server/estimation/edge_image.h"

namespace recon::estimation {

// Returns the negative log likelihood of the normalized `window`, in nats per gradient and up to a
// constant that depends only on `window`. A smooth, isotropic blur hardly changes it. `kernel` is
// [h, w].
double ComputeKernelCost(const EdgeImage& window, const at::Tensor& kernel);

// Returns the cost of the free parameters of a `kernel` that was fitted to `window`, by the
// Bayesian information criterion. It is in the unit of ComputeKernelCost.
double ComputeComplexityCost(const EdgeImage& window, const at::Tensor& kernel);

}  // namespace recon::estimation
