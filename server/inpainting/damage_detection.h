// Finds dust, hairs and thin scratches on a scanned photo.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <stop_token>

#include "common/rect.h"

namespace recon::inpainting {

// Returns a bool [1, H, W] that is true at the damaged pixels of an image of `bounds`. `read_tile`
// returns a part of that image as [C, H, W] on 0..1. Only one tile is in memory at a time.
at::Tensor DetectDamage(const Rect& bounds, const std::function<at::Tensor(const Rect&)>& read_tile,
                        const std::stop_token& stop_token = {});

}  // namespace recon::inpainting
