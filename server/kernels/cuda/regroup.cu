#include "server/kernels/cuda/kernel.cuh"

namespace recon::kernels::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerWindow = 8;

// The grid is (window, block of the window, map).
__global__ void __launch_bounds__(kThreads) RegroupKernel(const __grid_constant__ Regrouping call) {
  WaitForInputs();
  const int4 rect = reinterpret_cast<const int4*>(call.windows)[blockIdx.x];
  const int y = rect.x / call.downscale, x = rect.y / call.downscale;
  const int height = rect.z / call.downscale, width = rect.w / call.downscale;
  const int top = (blockIdx.x / call.count * call.height + y) * call.width;
  const int start = top + x * height;  // Earlier windows in its band have the same height.
  const bool to_window_major = call.starts != nullptr;
  if (to_window_major && threadIdx.x + blockIdx.y + blockIdx.z == 0) {
    call.starts[blockIdx.x + 1] = start + height * width;
    if (blockIdx.x == 0) call.starts[0] = 0;
  }
  const int vectors_per_pixel = call.channels / kLane, vectors_per_row = width * vectors_per_pixel;
  const auto* from = static_cast<const uint4*>(call.from[blockIdx.z]);
  auto* to = static_cast<uint4*>(call.to[blockIdx.z]);
  for (int i = blockIdx.y * kThreads + threadIdx.x; i < height * vectors_per_row;
       i += gridDim.y * kThreads) {
    const int64_t map_index =
        int64_t{top + i / vectors_per_row * call.width + x} * vectors_per_pixel +
        i % vectors_per_row;
    const int64_t window_index = int64_t{start} * vectors_per_pixel + i;
    to[to_window_major ? window_index : map_index] =
        from[to_window_major ? map_index : window_index];
  }
}

}  // namespace

cudaError_t Regroup(const LaunchContext& context, const Regrouping& call) {
  const dim3 blocks(call.batch * call.count, kBlocksPerWindow, call.maps);
  return LaunchKernel(RegroupKernel, context, blocks, kThreads, 0, call);
}

}  // namespace recon::kernels::cuda
