#include "server/kernels/cuda/device.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>
#include <utility>

namespace recon::kernels::cuda {

LaunchContext GetLaunchContext() {
  static const cudaDeviceProp device = [] {
    cudaDeviceProp properties{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, c10::cuda::current_device()));
    return properties;
  }();
  return {c10::cuda::getCurrentCUDAStream(), device.multiProcessorCount, device.major == 9};
}

void* MapData(const at::Tensor& map) {
  if (!map.defined()) return nullptr;
  TORCH_CHECK(map.is_cuda() && map.scalar_type() == at::kBFloat16 && map.is_contiguous());
  TORCH_CHECK(map.dim() == 4 && map.size(3) % kLane == 0 && map.size(3) <= kMaxChannels);
  return map.data_ptr();
}

at::Tensor NewMoments(int64_t batch, int64_t channels, MomentArena* arena) {
  constexpr int64_t kBlockChannels = 1 << 15;  // Roughly enough for one pass through the network.
  const auto options = at::device(at::kCUDA).dtype(at::kDouble);
  if (arena == nullptr) return at::zeros({batch, channels, 2}, options);
  const int64_t row_count = batch * channels;
  if (!arena->zeros.defined() || arena->used_row_count + row_count > arena->zeros.size(0)) {
    *arena = {at::zeros({batch * std::max(channels, kBlockChannels), 2}, options)};
  }
  const int64_t first_row = std::exchange(arena->used_row_count, arena->used_row_count + row_count);
  return arena->zeros.as_strided({batch, channels, 2}, {2 * channels, 2, 1}, 2 * first_row);
}

}  // namespace recon::kernels::cuda
