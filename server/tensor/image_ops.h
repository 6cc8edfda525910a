// Small operations on [C, H, W] images that several parts of the engine need.
#pragma once

#include <ATen/ATen.h>

#include <functional>

#include "common/rect.h"

namespace recon::tensor {

inline Rect GetBounds(const at::Tensor& image) { return {0, 0, image.size(1), image.size(2)}; }

// Returns a view of `image`.
at::Tensor Crop(const at::Tensor& image, const Rect& rect);

// Like Crop, but `rect` may extend any distance outside the image, which is reflected about its
// outermost pixels. The result is a view if `rect` is inside the image.
at::Tensor CropWithReflection(const at::Tensor& image, const Rect& rect);
// Adjoint of CropWithReflection: adds each pixel of `extended` to its source pixel.
at::Tensor CropWithReflectionAdjoint(const at::Tensor& extended, const Rect& rect,
                                     const Rect& image_bounds);

// Uses antialiased bicubic interpolation.
at::Tensor Resize(const at::Tensor& image, int64_t height, int64_t width);

// Returns the mean of each `factor` x `factor` block. Blocks at the bottom and right edges may be
// partial.
at::Tensor DownsampleArea(const at::Tensor& image, int64_t factor);
// Upsamples by `factor` on DownsampleArea's grid, and crops to the size of `image_bounds`.
at::Tensor UpsampleBicubic(const at::Tensor& image, int64_t factor, const Rect& image_bounds);
// As UpsampleBicubic, but the result never overshoots.
at::Tensor UpsampleBilinear(const at::Tensor& image, int64_t factor, const Rect& image_bounds);

// Returns D^T D x, for D the differences between neighbouring pixels.
at::Tensor ApplyLaplacian(const at::Tensor& x);

// Fills the pixels whose `weight` is 0 from a pyramid of weighted means (Gortler et al. 1996).
// `weighted` is the image times `weight`.
at::Tensor FillByPushPull(const at::Tensor& weighted, const at::Tensor& weight);

// Applies an operation whose radius is at most `margin`, tile by tile. Calls `transform` with each
// `side` x `side` tile expanded by `margin`, and assembles the results. `transform` returns that
// region's new pixels, or an undefined tensor to leave the tile unchanged.
at::Tensor MapOverlappingTiles(const at::Tensor& image, int64_t side, int64_t margin,
                               const std::function<at::Tensor(const Rect&)>& transform);

}  // namespace recon::tensor
