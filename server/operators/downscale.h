// Downscaling by an integer factor. At the border the filter is truncated and renormalized, as in
// image editors, so the boundary is not periodic.
#pragma once

#include <memory>

#include "server/operators/operator.h"

namespace recon::operators {

enum class DownscaleFilter : std::uint8_t {
  kBicubic,  // Antialiased, as Pillow's.
  kArea,     // The mean of each block.
};

// The sides of x are multiples of `factor`.
std::shared_ptr<const Operator> MakeDownscale(int64_t factor, DownscaleFilter filter);

}  // namespace recon::operators
