// Converts ATen tensors and streams to kernel arguments.
#pragma once

#include <ATen/ATen.h>

#include "server/kernels/cuda/launches.h"
#include "server/kernels/kernels.h"

namespace recon::kernels::cuda {

// Returns the launch context for the calling thread's current stream.
LaunchContext GetLaunchContext();

// Returns the data pointer of `map`, or null if it is undefined. Throws unless it is a contiguous
// bf16 feature map on the GPU.
void* MapData(const at::Tensor& map);

template <class T>
T* DataOrNull(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<T>() : nullptr;
}

// Returns zeros of shape [batch, channels, 2]. They are suballocated from `arena` unless it is
// null, because a separate fill for each would increase the number of launches by half.
at::Tensor NewMoments(int64_t batch, int64_t channels, MomentArena* arena);

}  // namespace recon::kernels::cuda
