// Missing pixels: A x is x at the known pixels, and 0 elsewhere.
#pragma once

#include <memory>

#include "server/operators/operator.h"

namespace recon::operators {

// `known_mask` is fp32 [1, H, W] of zeros and ones.
std::shared_ptr<const Operator> MakeMask(at::Tensor known_mask);

// Returns `y` with its missing pixels interpolated, which is a mask's initial estimate.
at::Tensor FillSmoothly(const at::Tensor& y, const at::Tensor& known_mask,
                        const std::stop_token& stop_token);

}  // namespace recon::operators
