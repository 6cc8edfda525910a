#pragma once

#include <memory>

#include "server/kernels/kernels.h"

namespace recon::kernels::cuda {

// If `fused`, uses the single-pass Hopper kernel. Otherwise uses cuDNN, with a pointwise pass
// before and after it.
std::unique_ptr<Conv> MakeConv(const ConvSpec& spec, bool fused);

}  // namespace recon::kernels::cuda
