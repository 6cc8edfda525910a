#pragma once

#include <ATen/ATen.h>

#include <cmath>

namespace recon {

// Returns |actual - expected| / |expected| in the L2 norm, or infinity if the shapes differ.
inline double ComputeRelativeError(const at::Tensor& actual, const at::Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return INFINITY;
  const at::Tensor reference = expected.to(at::kCPU, at::kDouble);
  return ((actual.to(at::kCPU, at::kDouble) - reference).norm() / reference.norm().clamp_min(1e-30))
      .item<double>();
}

}  // namespace recon
