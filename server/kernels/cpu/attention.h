// Parallelizes attention over windows and heads and, when those are few, over queries.
#pragma once

#include <array>

#include "server/kernels/cpu/cpu_context.h"
#include "server/kernels/kernels.h"

namespace recon::kernels::cpu {

at::Tensor Attend(const CpuContext& context, const AttentionInput& input);

std::array<at::Tensor, 3> AttendBackward(const CpuContext& context, const AttentionInput& input,
                                         const at::Tensor& gradient);

}  // namespace recon::kernels::cpu
