// Geometry of masks, computed by OpenCV on the host. A mask is a bool [1, H, W] on any device, and
// a tensor result is on the same device.
#pragma once

#include <ATen/ATen.h>

#include "common/rect.h"

namespace recon::tensor {

// Returns the bounding box of the true pixels, which is empty if there are none.
Rect FindBounds(const at::Tensor& mask);

// Returns [1, H - side + 1, W - side + 1]: whether the `side` x `side` square with its top-left
// corner at each pixel is all true. It has no elements if no square fits in `mask`.
at::Tensor FindFullSquares(const at::Tensor& mask, int64_t side);

// Returns the union of the all-true squares with an odd `side`. A square may extend outside `mask`.
at::Tensor OpenMask(const at::Tensor& mask, int64_t side);

// Returns the pixels within a Euclidean distance of `radius` + 0.5 from a true one.
at::Tensor DilateMask(const at::Tensor& mask, int64_t radius);

// Returns the int32 number of true pixels in each `side` x `side` block, on the CPU. Blocks at the
// bottom and right edges may be partial.
at::Tensor CountInCells(const at::Tensor& mask, int64_t side);

// Returns the fp32 chessboard distance of each pixel from the nearest true one, which must exist.
at::Tensor ComputeChessboardDistances(const at::Tensor& mask);

// Returns the mean of the fp32 [1, H, W] `plane` over a square with an odd `side` around each
// pixel. The border is reflected.
at::Tensor ApplyBoxFilter(const at::Tensor& plane, int64_t side);

}  // namespace recon::tensor
