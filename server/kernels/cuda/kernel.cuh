// Helpers shared by all kernels: launching, and loads and stores of eight channels.
#pragma once

#include <cuda_bf16.h>

#include "server/kernels/cuda/launches.h"

namespace recon::kernels::cuda {

// On Hopper a kernel may start while the previous one is still running (programmatic dependent
// launch). Each kernel must therefore call WaitForInputs before accessing any memory except the
// weights.
template <class... Parameters, class... Arguments>
cudaError_t LaunchKernel(void (*kernel)(Parameters...), const LaunchContext& context, dim3 grid,
                         int thread_count, size_t shared_bytes, const Arguments&... arguments) {
  cudaLaunchAttribute dependent_launch{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  dependent_launch.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid,           dim3(thread_count), shared_bytes,
                                  context.stream, &dependent_launch,  context.hopper ? 1U : 0U};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

__device__ inline void WaitForInputs() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ inline float2 UnpackBf16Pair(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
}

__device__ inline uint32_t PackBf16Pair(float first, float second) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
  return reinterpret_cast<const uint32_t&>(pair);
}

struct ChannelVector {
  float v[kLane] = {};

  // `index` counts bf16 values.
  __device__ static ChannelVector Load(const void* map, int64_t index = 0) {
    const uint4 bits = *reinterpret_cast<const uint4*>(static_cast<const uint16_t*>(map) + index);
    const float2 a = UnpackBf16Pair(bits.x), b = UnpackBf16Pair(bits.y), c = UnpackBf16Pair(bits.z),
                 d = UnpackBf16Pair(bits.w);
    return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
  }

  __device__ void Store(void* map, int64_t index = 0) const {
    *reinterpret_cast<uint4*>(static_cast<uint16_t*>(map) + index) = {
        PackBf16Pair(v[0], v[1]), PackBf16Pair(v[2], v[3]), PackBf16Pair(v[4], v[5]),
        PackBf16Pair(v[6], v[7])};
  }

  __device__ void Add(const ChannelVector& other, float weight = 1) {
#pragma unroll
    for (int i = 0; i < kLane; ++i) v[i] += weight * other.v[i];
  }
};

}  // namespace recon::kernels::cuda
