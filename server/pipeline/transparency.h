// Alpha in a restoration. The colour under alpha 0 is hidden: it is no measurement, and it must
// influence no visible pixel.
#pragma once

#include <ATen/ATen.h>

#include "common/image/image.h"

namespace recon::pipeline {

struct VisibleColors {
  at::Tensor values;   // [C, H, W]
  at::Tensor visible;  // bool [1, H, W]. Undefined if no pixel is hidden.
};

// Reads `rect` of `image`, and replaces hidden colours by a smooth extension of the visible ones.
// `missing`, a bool [1, H, W] of the whole image or undefined, marks pixels that are not extended.
VisibleColors ReadVisibleColors(const Image& image, const Rect& rect,
                                const at::Tensor& missing = {});

// Returns `image` with the alpha of the `missing` pixels in `target` interpolated from the others
// in `context`, which contains `target`.
Image FillAlpha(const Image& image, const at::Tensor& missing, const Rect& context,
                const Rect& target);

// Returns `image`, opaque in `target` wherever `pixels` is true. That is a bool [1, H, W] of the
// whole image, or undefined for every pixel.
Image MakeOpaque(const Image& image, const Rect& target, const at::Tensor& pixels = {});

}  // namespace recon::pipeline
