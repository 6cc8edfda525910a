#pragma once

#include <ATen/ATen.h>

namespace recon::inpainting {

// Refines the initial fill of wide holes by replacing its small patches with the most similar known
// patches, each shifted to the fill's brightness (after Wexler et al. 2007). This gives the fill
// the edges and grain of the image. `known_mask` is [1, H, W], and 0 in the holes.
at::Tensor RefineByPatchMatching(const at::Tensor& image, const at::Tensor& known_mask);

}  // namespace recon::inpainting
