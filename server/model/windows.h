#pragma once

#include <ATen/ATen.h>

#include <span>

#include "server/model/prior.h"

namespace recon::model {

// Partitions `height` x `width` tiles into windows of the prior's training size, and returns them
// on the CPU in the format of Windows::rects. Each tile's phase shifts its grid, leaving smaller
// windows at the edges; phase 0 aligns it with the top-left corner. An axis that fits in one window
// is never split. The result's shape does not depend on the phase values.
at::Tensor MakeAttentionWindows(PriorShape prior, int64_t height, int64_t width,
                                std::span<const int64_t> phases);

}  // namespace recon::model
