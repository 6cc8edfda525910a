#pragma once

#include <memory>

#include "server/kernels/kernels.h"

namespace recon::kernels {

// Returns whether a GPU that supports the CUDA kernels is present: Ampere or later.
bool HasCudaKernels();

enum class CudaConvolutions : std::uint8_t {
  kCudnn,
  kFused,  // Requires Hopper; falls back to cuDNN on other GPUs.
};

// The tuned operations, in bf16.
std::shared_ptr<const Kernels> MakeCudaKernels(CudaConvolutions convolutions);

}  // namespace recon::kernels
