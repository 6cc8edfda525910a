// Packs a convolution's weights into the formats that the SIMD code reads.
#pragma once

#include <vector>

#include "server/kernels/cpu/cpu_context.h"
#include "server/kernels/kernels.h"

namespace recon::kernels::cpu {

// The input gradient of a convolution is another convolution: its transpose.
enum class Direction : std::uint8_t { kForward, kBackward };

struct DirectWeights {
  Stencil stencil;
  std::vector<at::Tensor> storage;  // Owns the weights that `stencil` points to.
};

// Folds the stride and the upsampling of `spec` into the stencil. With upsampling, each of the four
// output pixels per input pixel needs four taps instead of nine.
DirectWeights PackDirect(const CpuContext& context, const ConvSpec& spec, Direction direction);

// G g G^T, for a 3x3 convolution of stride 1.
at::Tensor PackWinograd(const CpuContext& context, const ConvSpec& spec, Direction direction);

}  // namespace recon::kernels::cpu
