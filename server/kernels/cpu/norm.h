// Group norm computed from per-channel statistics. The adjacent convolutions perform the passes
// over pixels that it requires.
#pragma once

#include <array>
#include <vector>

#include "server/kernels/kernels.h"

namespace recon::kernels::cpu {

// Group norm, scale and shift of one input, folded into u = x * scale + shift.
class FoldedNorm {
 public:
  // The sources' moments are float64 [2, C]: each channel's sum and sum of squares.
  FoldedNorm(const GroupNorm& norm, const ConvInput& input);

  const float* scale() const { return scale_.data(); }
  const float* shift() const { return shift_.data(); }

  // Returns a, b and c in dx = a du + b x + c, given the per-channel `sums` of du and du * x.
  // `sums` is undefined if the norm uses no statistics.
  std::array<std::vector<float>, 3> Backward(const at::Tensor& sums) const;

 private:
  void ComputeStatistics(const GroupNorm& norm, const ConvInput& input);

  int64_t group_channels_;
  double group_size_;                       // Number of elements per group.
  std::vector<double> mean_, inverse_std_;  // Per group.
  std::vector<float> scale_, shift_;        // Per channel.
};

}  // namespace recon::kernels::cpu
