// Assigns an offset to each pixel of a hole, so that the seams between different offsets, and at
// the hole's boundary, are least visible (Pritch et al. 2009).
#pragma once

#include <vector>

#include "server/inpainting/offset_level.h"
#include "server/tensor/iterations.h"

namespace recon::inpainting {

// In both, `level` must outlive the coroutine.

// Sets `map` from `offsets` by alpha expansion (Boykov et al. 2001).
tensor::Iterations AssignOffsets(const OffsetLevel& level, std::vector<OffsetCandidate> offsets,
                                 OffsetMap& map);

// Replaces `map`, which is that of the level of half the size, by that of `level`. The offsets
// gain a bit of precision, and the seams move by a few pixels.
tensor::Iterations RefineOffsets(const OffsetLevel& level, OffsetMap& map);

}  // namespace recon::inpainting
