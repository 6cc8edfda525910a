// The interface between the host code, which uses ATen, and the kernels, which take raw pointers.
//
// Feature maps are bf16 [N, H, W, C], with C a multiple of kLane. Moments are fp64 [N, C, 2]: each
// channel's sum and sum of squares. They are zero-initialized and blocks add to them atomically; in
// fp64 the effect of the order of those additions is negligible.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "server/kernels/resample.h"

namespace recon::kernels::cuda {

inline constexpr int kLane = 8;  // bf16 channels in one 16-byte vector access.
inline constexpr int kMaxChannels = 2048;
inline constexpr int kMaxFusedNormChannels = 1024;

// The stream and device properties for a kernel launch.
struct LaunchContext {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
  bool hopper = false;
};

// fp32 [N, ...], with rows `stride` elements apart.
struct Rows {
  const float* values = nullptr;
  int64_t stride = 0;
};

// silu(norm(concat(sources)) * (1 + scale) + shift)
struct Input {
  struct Source {
    const void* values = nullptr;
    const double* moments = nullptr;
    int channels = 0;
  };
  Source sources[2];
  int batch = 0, height = 0, width = 0, channels = 0;
  int groups = 0;  // 0 disables the norm and the fields below.
  const float* weight = nullptr;
  const float* bias = nullptr;
  Rows scale_shift;
  float epsilon = 0;
  bool silu = false;
  bool uses_statistics = false;  // As in GroupNorm.
};

// An output feature map and the terms added to it. Every pointer except `values` may be null.
struct Output {
  void* values = nullptr;
  int batch = 0, height = 0, width = 0, channels = 0;
  const float* bias = nullptr;
  Rows image_bias;
  const void* residual = nullptr;  // For the fused convolution, it may alias `values`.
  double* moments = nullptr;
};

// A convolution that changes the resolution has a 4x4 kernel and padding 1.
struct Weights {
  const void* values = nullptr;  // bf16 [Cout, side, side, Cin]
  int side = 0;
  Resample stride = Resample::kNone;  // kUp is the transposed convolution, with its taps flipped.
};

// Evaluates `input`, applies `resample`, and writes the result to `out` as one feature map.
cudaError_t Activate(const LaunchContext& context, const Input& input, Resample resample,
                     void* out);

// Adds the biases and the residual in place, and accumulates the moments.
cudaError_t Finish(const LaunchContext& context, const Output& output);

// The arguments of ActivateBackward, which computes the gradient of Activate.
struct ActivateGradient {
  const void* gradient = nullptr;
  Resample resample = Resample::kNone;
  double* sums = nullptr;  // If the norm uses statistics: zeros, in the shape of moments.
  void* totals[2] = {};
  bool adds[2] = {};  // Whether to add to totals[i] instead of overwriting it.
};
cudaError_t ActivateBackward(const LaunchContext& context, const Input& input,
                             const ActivateGradient& call);

// Activate, a convolution and Finish in one pass. Hopper only. With a stride of kDown there is
// one source and no norm; with kUp, no residual.
cudaError_t FusedConv(const LaunchContext& context, const Input& input, const Weights& weights,
                      const Output& output);

// Reorders feature maps from row-major to window-major order, or the reverse.
struct Regrouping {
  static constexpr int kMaxMaps = 4;
  const void* from[kMaxMaps] = {};
  void* to[kMaxMaps] = {};
  int maps = 0;
  int batch = 0, height = 0, width = 0, channels = 0;
  const int32_t* windows = nullptr;  // In the layout of Windows::rects.
  int count = 0, downscale = 1;
  // Output [N * count + 1]: the index of each window's first pixel. Null selects the reverse order.
  int32_t* starts = nullptr;
};
cudaError_t Regroup(const LaunchContext& context, const Regrouping& call);

// Continues the graph loop `loop` if *value > bound and *iteration_count < limit. Increments
// *iteration_count if *value > bound.
cudaError_t ContinueIfAbove(const LaunchContext& context, cudaGraphConditionalHandle loop,
                            const float* value, float bound, int32_t* iteration_count, int limit);

}  // namespace recon::kernels::cuda
