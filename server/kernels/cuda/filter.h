// A convolution's weights, in the layout used by both cuDNN and the fused kernel.
#pragma once

#include <ATen/ATen.h>

#include "server/kernels/cuda/launches.h"
#include "server/kernels/kernels.h"

namespace recon::kernels::cuda {

// Channels are padded with zeros to a multiple of kLane.
class Filter {
 public:
  // If `upsamples`, folds the upsampling of `spec` into the weights, which requires a 3x3 kernel.
  Filter(const ConvSpec& spec, bool upsamples);

  // Returns the convolution that computes this one's input gradient.
  Filter Adjoint() const;

  Weights weights() const;
  at::Tensor NewOutput(const Input& input) const;
  // Convolves `map` with cuDNN.
  at::Tensor Convolve(const at::Tensor& map) const;

 private:
  // Both are in the layout of Weights::values.
  at::Tensor forward_weights_;
  at::Tensor adjoint_weights_;
  Resample stride_;
};

}  // namespace recon::kernels::cuda
