// Host side of the fused convolution: selects the tile size and builds the tensor maps for its
// copies.
#include <cudaTypedefs.h>

#include <algorithm>
#include <array>

#include "server/kernels/cuda/fused_conv.cuh"

namespace recon::kernels::cuda {
namespace {

template <int kRows>
__global__ void __launch_bounds__(kFusedThreads, 1)
    FusedConvKernel(const __grid_constant__ FusedConvParams params) {
  extern __shared__ __align__(1024) char memory[];  // The swizzle repeats every 1024 bytes.
  FusedBlock<kRows>(params, *reinterpret_cast<FusedBlock<kRows>::SharedStorage*>(memory)).Run();
}

struct KernelVariant {
  int rows;
  void (*kernel)(FusedConvParams);
  int shared_bytes;
};

template <int... kRows>
std::array<KernelVariant, sizeof...(kRows)> MakeKernelVariants() {
  return {KernelVariant{kRows, FusedConvKernel<kRows>,
                        sizeof(typename FusedBlock<kRows>::SharedStorage)}...};
}

// Taller tiles reuse the weights more, but their last wave may leave most of the device idle.
const KernelVariant& SelectKernelVariant(const LaunchContext& context,
                                         const FusedConvParams& params) {
  static const auto variants = MakeKernelVariants<32, 28, 24, 20, 16, 12, 8>();
  int64_t taps = 0;
  for (int i = 0; i < params.part_count; ++i) {
    taps += CeilDiv(params.part_channels[i], kChunkChannels) * params.taps * params.taps;
  }
  const int64_t tile_column_count =
      params.input.batch * params.channel_tile_count * params.phase_count * params.tile_count_x;
  const auto estimate_cycles = [&](const KernelVariant& variant) {
    const int64_t wave_count =
        CeilDiv(tile_column_count * CeilDiv(params.height, variant.rows), context.multiprocessors);
    return wave_count * (taps * (100 + 30 * variant.rows) + 600 + 60 * variant.rows);
  };
  return *std::ranges::min_element(variants, {}, estimate_cycles);
}

// Looks up the driver function at run time, so that a machine without a GPU need not link the
// driver.
PFN_cuTensorMapEncodeTiled_v12000 LoadEncodeFunction() {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
  return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
}

class TensorMapEncoder {
 public:
  using Sizes = std::array<cuuint64_t, 4>;  // Innermost first.
  using Box = std::array<cuuint32_t, 4>;

  // If `phase` is 0 to 3, maps only every second row and column, starting at row phase / 2 and
  // column phase % 2.
  void EncodeMap(CUtensorMap& map, const void* values, Sizes sizes, const Box& box,
                 int phase = -1) {
    static const auto encode = LoadEncodeFunction();
    const cuuint64_t pixel_bytes = 2 * sizes[0], row_bytes = pixel_bytes * sizes[1],
                     step = phase < 0 ? 1 : 2;
    const cuuint64_t strides[] = {step * pixel_bytes, step * row_bytes, row_bytes * sizes[2]};
    char* base_address = static_cast<char*>(const_cast<void*>(values));
    if (phase >= 0) base_address += phase / 2 * row_bytes + phase % 2 * pixel_bytes;
    sizes[1] /= step;
    sizes[2] /= step;
    const Box element_strides = {1, 1, 1, 1};
    ok_ = ok_ && encode != nullptr &&
          encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 4, base_address, sizes.data(), strides,
                 box.data(), element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                 CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
  }

  bool ok() const { return ok_; }

 private:
  bool ok_ = true;
};

TensorMapEncoder::Sizes MakeTensorSizes(int outer, int height, int width, int channels) {
  return {cuuint64_t(channels), cuuint64_t(width), cuuint64_t(height), cuuint64_t(outer)};
}

bool EncodeTensorMaps(FusedConvParams& params, const Weights& weights, cuuint32_t rows) {
  const Input& in = params.input;
  const Output& out = params.output;
  TensorMapEncoder encoder;
  const cuuint32_t borders = 2 * params.border;
  const bool downsamples = params.stride == Resample::kDown,
             upsamples = params.stride == Resample::kUp;
  for (int i = 0; i < params.part_count; ++i) {
    // The taps that start at the kernel's corner read odd rows and columns.
    encoder.EncodeMap(params.parts[i], in.sources[downsamples ? 0 : i].values,
                      MakeTensorSizes(in.batch, in.height, in.width, params.part_channels[i]),
                      {kChunkChannels, kTileWidth + borders, rows + borders, 1},
                      downsamples ? 3 - i : -1);
  }
  encoder.EncodeMap(params.weights, weights.values,
                    MakeTensorSizes(out.channels, weights.side, weights.side, in.channels),
                    {kChunkChannels, 1, 1, kTileChannels});
  const TensorMapEncoder::Sizes sizes =
      MakeTensorSizes(out.batch, out.height, out.width, out.channels);
  const TensorMapEncoder::Box box = {kChunkChannels, kTileWidth, rows, 1};
  for (int i = 0; i < params.phase_count; ++i) {
    encoder.EncodeMap(params.outputs[i], out.values, sizes, box, upsamples ? i : -1);
  }
  if (out.residual != nullptr) encoder.EncodeMap(params.residual, out.residual, sizes, box);
  return encoder.ok();
}

}  // namespace

cudaError_t FusedConv(const LaunchContext& context, const Input& input, const Weights& weights,
                      const Output& output) {
  FusedConvParams params{.input = input, .output = output, .stride = weights.stride};
  const bool downsamples = weights.stride == Resample::kDown;
  params.part_count = downsamples ? 4 : input.sources[1].channels > 0 ? 2 : 1;
  for (int i = 0; i < params.part_count; ++i) {
    params.part_channels[i] = input.sources[downsamples ? 0 : i].channels;
    params.part_offset[i] = downsamples ? 0 : i * input.sources[0].channels;
  }
  params.taps = weights.stride == Resample::kNone ? weights.side : 2;
  params.border = weights.side > 1 ? 1 : 0;
  params.height = std::min(input.height, output.height);
  params.width = std::min(input.width, output.width);
  params.phase_count = weights.stride == Resample::kUp ? 4 : 1;
  params.channel_tile_count = CeilDiv(output.channels, kTileChannels);
  params.tile_count_x = CeilDiv(params.width, kTileWidth);
  const KernelVariant& variant = SelectKernelVariant(context, params);
  params.tile_count_y = CeilDiv(params.height, variant.rows);
  params.tile_count = input.batch * params.tile_count_y * params.tile_count_x * params.phase_count *
                      params.channel_tile_count;

  // On a new thread, this call also binds the CUDA context that cuTensorMapEncodeTiled requires.
  const cudaError_t error = cudaFuncSetAttribute(
      variant.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, variant.shared_bytes);
  if (error != cudaSuccess) return error;
  if (!EncodeTensorMaps(params, weights, variant.rows)) return cudaErrorInvalidValue;
  return LaunchKernel(variant.kernel, context, std::min(params.tile_count, context.multiprocessors),
                      kFusedThreads, variant.shared_bytes, params);
}

}  // namespace recon::kernels::cuda
