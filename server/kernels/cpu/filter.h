// The linear part of a fused convolution: selects the algorithm and owns its packed weights. Each
// call returns the sink's sums, as float64 [2, channels], if it has any.
#pragma once

#include <array>

#include "absl/base/call_once.h"
#include "server/kernels/cpu/cpu_context.h"
#include "server/kernels/cpu/weights.h"

namespace recon::kernels::cpu {

at::Tensor CopyToSink(const CpuContext& context, const Source& source, const Sink& sink);

// Resampling and convolution. Weights are packed lazily, once per direction and algorithm, so a
// server that never computes a gradient never allocates the backward weights. Thread-safe.
class Filter {
 public:
  Filter(CpuContext context, ConvSpec spec);

  // `source.resample` and `gradient.resample` must be kNone.
  at::Tensor Forward(Source source, const Sink& sink) const;
  at::Tensor Backward(Source gradient, const Sink& sink) const;

 private:
  struct PackedWeights {
    absl::once_flag direct_once, winograd_once;
    DirectWeights direct;
    at::Tensor winograd;
  };

  bool ShouldUseWinograd(Direction direction, int64_t pixel_count) const;
  at::Tensor ConvolveDirect(Direction direction, const Source& source, const Sink& sink) const;
  at::Tensor ConvolveWinograd(Direction direction, const Source& source, const Sink& sink) const;

  CpuContext context_;
  ConvSpec spec_;
  mutable std::array<PackedWeights, 2> packed_;  // Indexed by Direction.
};

}  // namespace recon::kernels::cpu
