// Samples the patches from which statistics of an image are estimated.
#pragma once

#include <ATen/ATen.h>

namespace recon::estimation {

// Returns [N, C, side, side]: up to about `max_count` uniformly spaced patches of the [C, H, W]
// `image` on 0..1. Clipped and constant patches are excluded if enough others remain, and so are
// those with a pixel where the bool [1, H, W] `usable`, if defined, is false.
at::Tensor SamplePatches(const at::Tensor& image, const at::Tensor& usable, int64_t side,
                         double max_count);

}  // namespace recon::estimation
