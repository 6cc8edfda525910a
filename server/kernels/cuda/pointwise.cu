// The pointwise passes before and after a convolution. Each thread handles eight fixed channels and
// iterates over the pixels of image blockIdx.y.
#include <algorithm>

#include "common/rect.h"
#include "server/kernels/cuda/norm.cuh"

namespace recon::kernels::cuda {
namespace {

constexpr int kThreads = kMaxChannels / kLane;

struct ThreadMapping {
  __device__ explicit ThreadMapping(int channels) {
    const int vectors_per_pixel = channels / kLane, row = threadIdx.x / vectors_per_pixel;
    rows = kThreads / vectors_per_pixel;
    channel = threadIdx.x % vectors_per_pixel * kLane;
    first_pixel = row < rows ? blockIdx.x * rows + row : INT32_MAX;
    pixel_step = gridDim.x * rows;
  }

  int rows;  // Pixels that a block processes per iteration.
  int channel;
  int first_pixel;
  int pixel_step;
};

// Returns a grid of as many blocks as can be resident at once, or fewer for a small input.
dim3 ComputeGridSize(const LaunchContext& context, int blocks_per_multiprocessor, int batch,
                     int pixel_count, int channels) {
  const int64_t max_useful_blocks = CeilDiv(pixel_count, 2 * (kMaxChannels / channels));
  const int64_t max_resident_blocks =
      std::max(blocks_per_multiprocessor * context.multiprocessors / batch, 1);
  return dim3(std::min(max_useful_blocks, max_resident_blocks), batch);
}

// Maps a pixel to the offset of a thread's channels in the source that contains them.
struct SourceIndexer {
  __device__ SourceIndexer(const Input& input, int channel)
      : source(channel >= input.sources[0].channels), pitch(input.sources[source].channels) {
    origin = int64_t{pitch} * blockIdx.y * input.height * input.width + channel -
             source * input.sources[0].channels;
  }
  __device__ int64_t operator[](int pixel) const { return origin + int64_t{pixel} * pitch; }

  int source, pitch;
  int64_t origin;
};

struct ThreadAffines {
  __device__ ThreadAffines(const Input& input, const double* sums, int channel) {
    extern __shared__ Affine table[];
    if (input.groups == 0) return;
    ForEachAffine(input, blockIdx.y, sums, threadIdx.x, kThreads,
                  [&](int c, Affine affine) { table[c] = affine; });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kLane; ++i) values[i] = table[channel + i];
  }

  Affine values[kLane] = {};
};

// Reduces `first` and `second` over the block for each channel, and adds the totals to `moments`.
__device__ void AccumulateMoments(const ThreadMapping& mapping, const ChannelVector& first,
                                  const ChannelVector& second, int channels, double* moments) {
  __shared__ float2 partial_sums[kThreads * kLane];
#pragma unroll
  for (int i = 0; i < kLane; ++i) partial_sums[threadIdx.x * kLane + i] = {first.v[i], second.v[i]};
  __syncthreads();
  for (int i = threadIdx.x; i < 2 * channels; i += kThreads) {
    float sum = 0;
    for (int row = 0; row < mapping.rows; ++row) {
      sum += reinterpret_cast<const float*>(partial_sums + row * channels)[i];
    }
    atomicAdd(moments + 2 * channels * blockIdx.y + i, sum);
  }
}

// Returns `pixel` of the resampled map, where `read` loads a pixel of the original map of width
// `width`. kDown returns the sum of each 2x2 block, not the mean.
template <class Read>
__device__ ChannelVector ReadResampledPixel(Resample resample, int width, int pixel, Read read) {
  if (resample == Resample::kNone) return read(pixel);
  if (resample == Resample::kUp) return read(pixel / (4 * width) * width + pixel % (2 * width) / 2);
  const int corner = 2 * (pixel + pixel / (width / 2) * (width / 2));
  ChannelVector sum = read(corner);
  sum.Add(read(corner + 1));
  sum.Add(read(corner + width));
  sum.Add(read(corner + width + 1));
  return sum;
}

__global__ void __launch_bounds__(kThreads, 4)
    ActivateKernel(const __grid_constant__ Input input, Resample resample, int pixel_count,
                   void* out) {
  WaitForInputs();
  const ThreadMapping mapping(input.channels);
  const SourceIndexer indexer(input, mapping.channel);
  const ThreadAffines affines(input, nullptr, mapping.channel);
  const auto read = [&](int pixel) {
    ChannelVector x = ChannelVector::Load(input.sources[indexer.source].values, indexer[pixel]);
    if (input.groups == 0) return x;
#pragma unroll
    for (int i = 0; i < kLane; ++i) {
      x.v[i] = fmaf(affines.values[i].a, x.v[i], affines.values[i].b);
      if (input.silu) x.v[i] = Silu(x.v[i]);
    }
    return x;
  };
  for (int pixel = mapping.first_pixel; pixel < pixel_count; pixel += mapping.pixel_step) {
    ChannelVector y;
    y.Add(ReadResampledPixel(resample, input.width, pixel, read),
          resample == Resample::kDown ? 0.25F : 1);
    y.Store(out, (int64_t{pixel_count} * blockIdx.y + pixel) * input.channels + mapping.channel);
  }
}

__global__ void __launch_bounds__(kThreads, 4) FinishKernel(const __grid_constant__ Output output) {
  WaitForInputs();
  const ThreadMapping mapping(output.channels);
  const int pixel_count = output.height * output.width;
  const Rows& image_bias = output.image_bias;
  ChannelVector bias, sum, squares;
#pragma unroll
  for (int i = 0; i < kLane; ++i) {
    if (output.bias != nullptr) bias.v[i] = output.bias[mapping.channel + i];
    if (image_bias.values != nullptr) {
      bias.v[i] += image_bias.values[blockIdx.y * image_bias.stride + mapping.channel + i];
    }
  }
  const bool has_addend =
      output.bias != nullptr || image_bias.values != nullptr || output.residual != nullptr;
  for (int pixel = mapping.first_pixel; pixel < pixel_count; pixel += mapping.pixel_step) {
    const int64_t index =
        (int64_t{pixel_count} * blockIdx.y + pixel) * output.channels + mapping.channel;
    ChannelVector y = ChannelVector::Load(output.values, index);
    if (output.residual != nullptr) y.Add(ChannelVector::Load(output.residual, index));
    y.Add(bias);
    if (has_addend) y.Store(output.values, index);
    sum.Add(y);
#pragma unroll
    for (int i = 0; i < kLane; ++i) squares.v[i] = fmaf(y.v[i], y.v[i], squares.v[i]);
  }
  if (output.moments != nullptr)
    AccumulateMoments(mapping, sum, squares, output.channels, output.moments);
}

// A norm's gradient takes two passes: the first accumulates the sums that the second needs.
template <bool kAccumulatesSums>
__global__ void __launch_bounds__(kThreads, 3)
    ActivateBackwardKernel(const __grid_constant__ Input input,
                           const __grid_constant__ ActivateGradient call) {
  WaitForInputs();
  const ThreadMapping mapping(input.channels);
  const SourceIndexer indexer(input, mapping.channel);
  const ThreadAffines affines(input, kAccumulatesSums ? nullptr : call.sums, mapping.channel);
  const int width = ComputeResampledSide(call.resample, input.width);
  const int64_t image_offset =
      int64_t{width} * ComputeResampledSide(call.resample, input.height) * blockIdx.y;
  const auto read = [&](int pixel) {
    return ChannelVector::Load(call.gradient,
                               (image_offset + pixel) * input.channels + mapping.channel);
  };
  ChannelVector sum, products;
  for (int pixel = mapping.first_pixel; pixel < input.height * input.width;
       pixel += mapping.pixel_step) {
    ChannelVector x, total;
    if (input.groups > 0)
      x = ChannelVector::Load(input.sources[indexer.source].values, indexer[pixel]);
    if (!kAccumulatesSums && call.adds[indexer.source]) {
      total = ChannelVector::Load(call.totals[indexer.source], indexer[pixel]);
    }
    ChannelVector t = ReadResampledPixel(GetAdjointResample(call.resample), width, pixel, read);
#pragma unroll
    for (int i = 0; i < kLane; ++i) {
      if (call.resample == Resample::kDown) t.v[i] *= 0.25F;
      if (input.groups == 0) continue;
      const auto [a, b, p, q] = affines.values[i];
      t.v[i] *= input.silu ? a * ComputeSiluDerivative(fmaf(a, x.v[i], b)) : a;
      products.v[i] = fmaf(t.v[i], x.v[i], products.v[i]);
      total.v[i] += fmaf(p, x.v[i], q);
    }
    sum.Add(t);
    total.Add(t);
    if (!kAccumulatesSums) total.Store(call.totals[indexer.source], indexer[pixel]);
  }
  if (kAccumulatesSums) AccumulateMoments(mapping, sum, products, input.channels, call.sums);
}

}  // namespace

cudaError_t Activate(const LaunchContext& context, const Input& input, Resample resample,
                     void* out) {
  const int pixel_count =
      ComputeResampledSide(resample, input.height) * ComputeResampledSide(resample, input.width);
  return LaunchKernel(ActivateKernel, context,
                      ComputeGridSize(context, 4, input.batch, pixel_count, input.channels),
                      kThreads, input.channels * sizeof(Affine), input, resample, pixel_count, out);
}

cudaError_t Finish(const LaunchContext& context, const Output& output) {
  const dim3 blocks =
      ComputeGridSize(context, 4, output.batch, output.height * output.width, output.channels);
  return LaunchKernel(FinishKernel, context, blocks, kThreads, 0, output);
}

cudaError_t ActivateBackward(const LaunchContext& context, const Input& input,
                             const ActivateGradient& call) {
  const dim3 blocks =
      ComputeGridSize(context, 3, input.batch, input.height * input.width, input.channels);
  const auto launch = [&](auto kernel) {
    return LaunchKernel(kernel, context, blocks, kThreads, input.channels * sizeof(Affine), input,
                        call);
  };
  const cudaError_t error =
      input.uses_statistics ? launch(ActivateBackwardKernel<true>) : cudaSuccess;
  return error == cudaSuccess ? launch(ActivateBackwardKernel<false>) : error;
}

}  // namespace recon::kernels::cuda
