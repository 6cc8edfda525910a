// The innermost step of smoothing with an L0 penalty on the gradients.
#pragma once

#include <ATen/ATen.h>

namespace recon::estimation {

// Returns data + beta D^T g, where g is the gradient D x, or 0 where its square is below
// `min_square`. The images are contiguous fp32 [1, H, W] on the CPU.
at::Tensor AddStrongEdges(const at::Tensor& data, const at::Tensor& x, float min_square,
                          float beta);

}  // namespace recon::estimation
