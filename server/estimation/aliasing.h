// Detects an image that was downscaled with too little antialiasing.
#pragma once

#include <ATen/ATen.h>

namespace recon::estimation {

struct Aliasing {
  // From -1 to 1.5, as DenoiseTask::aliasing. The median is -0.4 for bicubic reductions of photos.
  double level = 0;
  // From 0 to 1: how strongly it suggests sampling without a filter. Fine texture raises it too.
  double confidence = 0;
};

// `image` is [C, H, W] on 0..1. Drawn areas are ignored, because their crisp edges are intended.
Aliasing EstimateAliasing(const at::Tensor& image);

}  // namespace recon::estimation
