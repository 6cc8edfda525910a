// The geometry of a mask's missing pixels. `missing` is a bool [1, H, W] that contains both values.
#pragma once

#include <ATen/ATen.h>

#include "common/rect.h"

namespace recon::inpainting {

// The margin of a crop around its hole, in pixels at the scale of the pass.
inline constexpr int64_t kContextMargin = 24;

// Whether the missing pixels are numerous and independently distributed, rather than clustered.
bool IsScattered(const at::Tensor& missing);

// Returns the smallest power-of-two downscale factor at which no hole is more than a few tens of
// pixels wide. A hole is wide if its factor is above 1.
int64_t FindCoarsestScale(const at::Tensor& missing);

// Returns the margin, in pixels, that the fill of a hole reads. `scale` is its coarsest.
int64_t GetSourceMargin(int64_t scale);

// Returns the maximum source margin of holes that lie within `holes`.
int64_t ComputeMaxSourceMargin(const Rect& holes);

}  // namespace recon::inpainting
