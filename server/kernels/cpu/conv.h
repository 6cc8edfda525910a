#pragma once

#include <memory>

#include "server/kernels/cpu/cpu_context.h"
#include "server/kernels/kernels.h"

namespace recon::kernels::cpu {

// The forward operation makes one pass over memory. With a norm, the backward one makes two.
std::unique_ptr<Conv> MakeConv(CpuContext context, ConvSpec spec);

}  // namespace recon::kernels::cpu
