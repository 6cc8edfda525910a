#pragma once

#include <vector>

#include "server/inpainting/offset_level.h"
#include "server/tensor/iterations.h"

namespace recon::inpainting {

// Appends to `offsets` the offsets that best predict the known pixels around the hole, as a whole
// and in parts, and that have sources for its pixels. The time is proportional to the hole's area
// times the square of `max_offset`. `level` must outlive the coroutine.
tensor::Iterations SearchOffsets(const OffsetLevel& level, int max_offset,
                                 std::vector<OffsetCandidate>& offsets);

}  // namespace recon::inpainting
