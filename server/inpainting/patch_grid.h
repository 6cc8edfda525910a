// Square patches of an image, for filling holes from their surroundings.
#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "common/rect.h"

namespace recon::inpainting {

// Corners are int64 [N, 2]: y and x. The patches to fill lie on a grid whose stride is half the
// patch side.
class PatchGrid {
 public:
  // The number of target patches to compare with the source patches at a time.
  static constexpr int64_t kBatchSize = 1024;

  // `side` is even.
  constexpr explicit PatchGrid(int64_t side) : side_(side) {}

  int64_t stride() const { return side_ / 2; }
  // Returns `image_bounds`, expanded so that each of its pixels lies in four patches of the grid.
  Rect ComputePaddedBounds(const Rect& image_bounds) const;

  // Returns the corners of patches with no missing pixel, subsampled uniformly to a few thousand if
  // there are more.
  at::Tensor FindSourceCorners(const at::Tensor& known_mask) const;
  // Returns [1, rows, columns] of the grid: the mean of `mask` over each patch.
  at::Tensor ComputePatchMeans(const at::Tensor& mask) const;

  // Returns the corners of the grid's patches that have a missing pixel, in layers from the hole
  // boundaries inwards. The patches of the first layer have more known pixels than
  // `min_known_ratio` times the maximum over all patches.
  std::vector<at::Tensor> ComputeFillOrder(const at::Tensor& known_mask,
                                           double min_known_ratio = 0) const;

  // Returns the patches of `image` at `corners`, as [N, C, side / step, side / step].
  at::Tensor ExtractPatches(const at::Tensor& image, const at::Tensor& corners,
                            int64_t step = 1) const;
  // Adds `patches` to the contiguous `image`, weighted by windows that sum to 1 over the grid.
  void Blend(const at::Tensor& patches, const at::Tensor& corners, const at::Tensor& image) const;

 private:
  int64_t side_;
};

}  // namespace recon::inpainting
