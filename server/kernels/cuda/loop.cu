#include "server/kernels/cuda/kernel.cuh"

namespace recon::kernels::cuda {
namespace {

__global__ void ContinueKernel(cudaGraphConditionalHandle loop, const float* value, float bound,
                               int32_t* iteration_count, int limit) {
  cudaGraphSetConditional(loop, *value > bound && (*iteration_count)++ < limit);
}

}  // namespace

cudaError_t ContinueIfAbove(const LaunchContext& context, cudaGraphConditionalHandle loop,
                            const float* value, float bound, int32_t* iteration_count, int limit) {
  // No programmatic dependent launch: this kernel reads the previous kernel's output.
  return LaunchKernel(ContinueKernel, {.stream = context.stream}, 1, 1, 0, loop, value, bound,
                      iteration_count, limit);
}

}  // namespace recon::kernels::cuda
