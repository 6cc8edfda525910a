// The grey image from whose edges a blur kernel is estimated and scored.
#pragma once

#include <ATen/ATen.h>

namespace recon::estimation {

// The tensors are fp32 [1, H, W] on the CPU.
struct EdgeImage {
  int64_t min_side() const { return std::min(values.size(1), values.size(2)); }

  at::Tensor values;
  at::Tensor weight;  // 1 for pixels that follow the blur model, and 0 for others.
  double noise_std = 0;
};

// Returns the forward differences of the [1, H, W] `image` along y and x, as [2, H, W]. The last
// difference on each axis is 0.
at::Tensor ComputeGradients(const at::Tensor& image);

// `scale` is below 1.
EdgeImage ShrinkImage(const EdgeImage& image, double scale);

// Returns the part of `image`, at most 512 pixels high and wide, with the most usable edges. A
// smaller window is faster, but misses long kernels, even at coarse scales.
EdgeImage SelectWindow(const EdgeImage& image);

// Raises the values, which are on 0..1, to the power `gamma`, and gives them a mean of 0 and the
// contrast of a typical photo.
EdgeImage NormalizeWindow(const EdgeImage& window, double gamma);

}  // namespace recon::estimation
