#pragma once

#include <ATen/ATen.h>

#include "common/rect.h"
#include "server/inpainting/offset_level.h"
#include "server/tensor/iterations.h"

namespace recon::inpainting {

struct Blend {
  at::Tensor image;  // [3, H, W]
  // [1, H, W]: the largest colour distance between a pixel's copy and a neighbour's. It is 1 at a
  // pixel that has no source.
  at::Tensor mismatch;
};

// Finds the hole's pixels whose gradients are nearest to those of their sources in `map` (Pérez et
// al. 2003). `blend` covers `crop`, which contains the hole and its neighbours. `level` must
// outlive the coroutine.
tensor::Iterations BlendCopies(const OffsetLevel& level, OffsetMap map, Rect crop, Blend& blend);

}  // namespace recon::inpainting
