// Attention on LibTorch's fused kernels, with each window as a variable-length sequence.
#pragma once

#include "server/kernels/kernels.h"

namespace recon::kernels::cuda {

at::Tensor Attend(const AttentionInput& input);
std::array<at::Tensor, 3> AttendBackward(const AttentionInput& input, const at::Tensor& gradient);

}  // namespace recon::kernels::cuda
