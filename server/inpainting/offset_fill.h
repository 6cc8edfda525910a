// Fills a hole with copies of its surroundings, after He and Sun (2012): a few offsets, a graph
// cut that is refined from coarse to fine, and blending in the gradient domain.
#pragma once

#include <ATen/ATen.h>

#include "common/rect.h"
#include "server/tensor/iterations.h"

namespace recon::inpainting {

// The tensors are on one device.
struct OffsetFillProblem {
  // [3, H, W] on -1..1. The hole contains an estimate, which is replaced in place.
  at::Tensor image;
  at::Tensor known_mask;  // [1, H, W], nonzero at the pixels that may be copied.
  Rect crop;              // It contains the hole and the known pixels next to it.
  at::Tensor hole_mask;   // bool [1, H, W] of `crop`.
  // If true, the result is the mean of the copy and the estimate, unless the holes are too many.
  bool is_narrow = false;
};

// Sets `seam_mask`, a bool [1, H, W] of the crop, at the hole's pixels that need repair: near a
// strong mismatch between copies, or with no source.
tensor::Iterations FillByOffsets(OffsetFillProblem problem, at::Tensor& seam_mask);

}  // namespace recon::inpainting
