// Operations on a free-form blur kernel during its estimation. A kernel is fp32 [h, w] on the CPU,
// with odd sides and a sum of 1.
#pragma once

#include <ATen/ATen.h>

#include "server/tensor/fft_convolver.h"

namespace recon::estimation {

// Returns the non-negative k, of the shape of `initial`, that minimizes
// |k * sharp - blurred|^2 + ridge |k|^2 plus an L1 penalty, scaled to a sum of 1. `sharp` and
// `blurred` are [2, H, W] gradients. The convolution is that of `convolver`, so it shifts `sharp`
// by the kernel's radius.
at::Tensor FitKernel(const tensor::FftConvolver& convolver, const at::Tensor& sharp,
                     const at::Tensor& blurred, const at::Tensor& initial, double ridge);

// Removes the faint values, and the connected components with little weight.
at::Tensor PruneKernel(const at::Tensor& kernel);

// Removes the softness of a sharp photo's edges from `kernel`. A kernel that was fitted to perfect
// step edges includes that softness, and would oversharpen.
at::Tensor ThinKernel(const at::Tensor& kernel);

// Returns `kernel` centred on its centroid, to the nearest pixel, with `margin` zeros beyond its
// furthest value on each axis. Values beyond `max_radius` are discarded.
at::Tensor CenterKernel(const at::Tensor& kernel, int64_t margin, int64_t max_radius);

// Returns the kernel of an image that is `scale` times as large.
at::Tensor ScaleKernel(const at::Tensor& kernel, double scale);

// Returns the standard deviation along the direction in which it is largest, in pixels.
double ComputeKernelStd(const at::Tensor& kernel);

}  // namespace recon::estimation
