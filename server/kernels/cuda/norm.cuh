// Group norm, scale and shift as one affine map for each channel, and SiLU.
#pragma once

#include "server/kernels/cuda/kernel.cuh"

namespace recon::kernels::cuda {

// One instruction, whereas exp and a division take several. Its error is below bf16's rounding
// error.
__device__ inline float Tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float Silu(float z) {
  const float half = 0.5F * z;
  return fmaf(half, Tanh(half), half);
}

__device__ inline float ComputeSiluDerivative(float z) {
  const float sigmoid = fmaf(0.5F, Tanh(0.5F * z), 0.5F);
  return sigmoid * fmaf(z, 1 - sigmoid, 1);
}

// z = a x + b. If t is a times the gradient of z, the gradient of x is t + p x + q.
struct alignas(16) Affine {
  float a, b, p, q;
};

__device__ inline void PrefetchToL1(const float* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// Calls emit(channel, Affine) once for each channel of image `n`. The calls are distributed over
// `thread_count` threads, a multiple of 4. `sums` holds each channel's sums of t and t x, or is
// null if p and q are not needed.
template <class Emit>
__device__ void ForEachAffine(const Input& input, int n, const double* sums, int thread,
                              int thread_count, Emit emit) {
  constexpr int kThreadsPerGroup = 4;
  const int group_channels = input.channels / input.groups,
            first_source_channels = input.sources[0].channels;
  const float inverse_element_count =
      __frcp_rn(static_cast<float>(group_channels) * input.height * input.width);
  const float* scale = input.scale_shift.values;
  if (scale != nullptr) scale += n * input.scale_shift.stride;
  const auto emit_channel = [&](int c, float mean, float rstd, float p, float q) {
    const float gain = scale == nullptr ? 1 : 1 + scale[c];
    const float shift = scale == nullptr ? 0 : scale[input.channels + c];
    const float a = input.weight[c] * gain * rstd;
    emit(c, Affine{a, input.bias[c] * gain + shift - mean * a, p, q});
  };
  const auto accumulate_pair = [](const double* pairs, int index, float& first, float& second) {
    const double2 pair = reinterpret_cast<const double2*>(pairs)[index];
    first += static_cast<float>(pair.x);
    second += static_cast<float>(pair.y);
  };
  const auto compute_group_mean = [&](float sum) {
    const unsigned shuffle_mask = 0xFU << (thread & 28);
    sum += __shfl_xor_sync(shuffle_mask, sum, 1);
    return (sum + __shfl_xor_sync(shuffle_mask, sum, 2)) * inverse_element_count;
  };

  for (int group = thread / kThreadsPerGroup; group < input.groups && input.uses_statistics;
       group += thread_count / kThreadsPerGroup) {
    const int first = group * group_channels + thread % kThreadsPerGroup,
              end = (group + 1) * group_channels;
    float x = 0, xx = 0, t = 0, tx = 0;
    for (int c = first; c < end; c += kThreadsPerGroup) {
      PrefetchToL1(input.weight + c);
      PrefetchToL1(input.bias + c);
      const Input::Source& source = input.sources[c >= first_source_channels];
      accumulate_pair(
          source.moments,
          n * source.channels + (c < first_source_channels ? c : c - first_source_channels), x, xx);
      if (sums != nullptr) accumulate_pair(sums, n * input.channels + c, t, tx);
    }
    const float mean = compute_group_mean(x);
    const float rstd = rsqrtf(fmaxf(compute_group_mean(xx) - mean * mean, 0) + input.epsilon);
    float p = 0, q = 0;
    if (sums != nullptr) {
      t = compute_group_mean(t);
      p = rstd * rstd * (mean * t - compute_group_mean(tx));
      q = -t - mean * p;
    }
    for (int c = first; c < end; c += kThreadsPerGroup) emit_channel(c, mean, rstd, p, q);
  }
  if (input.uses_statistics) return;
  // Before the loop above, or unrolled, this loop makes a kernel spill a register.

#pragma unroll 1
  for (int c = thread; c < input.channels; c += thread_count) emit_channel(c, 0, 1, 0, 0);
}

}  // namespace recon::kernels::cuda
