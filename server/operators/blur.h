// Convolution with a point-spread function. The boundary is not periodic.
#pragma once

#include <memory>

#include "common/rect.h"
#include "server/operators/operator.h"

namespace recon::operators {

enum class BoundaryMode : std::uint8_t {
  // As in a camera: pixels outside the image bounds contribute to y, so x is larger than y.
  kOpen,
  // x has y's size, and is mirrored at the border.
  kMirrored,
};

// `kernel` is [h, w], sums to 1 and has its centre at (h / 2, w / 2). `image_bounds` is the bounds
// of y.
std::shared_ptr<const Operator> MakeBlur(const at::Tensor& kernel, const Rect& image_bounds,
                                         BoundaryMode boundary_mode);

}  // namespace recon::operators
