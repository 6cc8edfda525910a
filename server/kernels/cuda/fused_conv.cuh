// The fused convolution on Hopper: one read and one write of memory for norm, SiLU, convolution,
// bias, residual and the next norm's moments.
//
// A block computes tiles of kRows x 8 pixels and 128 channels. It loads the input in chunks of 64
// channels, with a one-pixel border, and every tap reads that same copy at an offset. Its warps are
// specialized and synchronize only through barriers: two load, two apply the activation in place,
// and two groups of four multiply and store 64 channels each. The weights are the left operand of
// the product, so each thread holds two output channels and can accumulate their moments
// independently.
//
// A stride of 2 splits the larger map into its four phases, each with 2x2 of the 4x4 taps.
#pragma once

#include "common/rect.h"
#include "server/kernels/cuda/hopper.cuh"
#include "server/kernels/cuda/norm.cuh"

namespace recon::kernels::cuda {

inline constexpr int kFusedThreads = 3 * kWarpgroupThreads;
inline constexpr int kTileWidth = 8;
inline constexpr int kChunkChannels = 64;
inline constexpr int kTileChannels = 2 * kChunkChannels;

struct FusedConvParams {
  // A part of the input is a source or a phase.
  CUtensorMap parts[4], outputs[4], weights, residual;
  Input input;
  Output output;
  int part_count, part_channels[4];
  int part_offset[4];  // Offset into the weights' input channels.
  Resample stride;
  int taps;           // Taps per axis in one phase.
  int border;         // 0 or 1.
  int height, width;  // Size of one phase.
  int phase_count, channel_tile_count, tile_count_x, tile_count_y, tile_count;
};

template <int kRows>
class FusedBlock {
 public:
  static constexpr int kInputStages = kRows > 20 ? 2 : 3;
  static constexpr int kInputBytes = RoundUp((kRows + 2) * (kTileWidth + 2), 8) * kRowBytes;
  static constexpr int kOutputBytes = kRows * kTileWidth * kRowBytes;
  static constexpr int kWeightBytes = kTileChannels * kRowBytes;
  // The weight stages use the remainder of the 227 KiB of shared memory.
  static constexpr int kWeightStages =
      (218 * 1024 - kInputStages * kInputBytes - 2 * kOutputBytes) / kWeightBytes;

  struct SharedStorage {
    char inputs[kInputStages][kInputBytes];
    char weights[kWeightStages][kWeightBytes];
    char outputs[2][kOutputBytes];
    float2 affine[kMaxFusedNormChannels];
    uint64_t input_loaded[kInputStages], input_activated[kInputStages], input_free[kInputStages];
    uint64_t weights_loaded[kWeightStages], weights_free[kWeightStages];
    uint64_t output_free[2];  // Also signals that the residual, if any, is loaded.
  };

  __device__ FusedBlock(const FusedConvParams& params, SharedStorage& shared)
      : params_(params), shared_(shared), pitch_(kTileWidth + 2 * params.border) {}

  __device__ void Run() {
    if (threadIdx.x == 0) InitializeBarriers();
    __syncthreads();
    // The shuffle tells the compiler that a warp does not diverge here.
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp < 2) {
      if (threadIdx.x == 0) LoadWeights();
      if (threadIdx.x == 32) LoadInputs();
      return;
    }
    WaitForInputs();
    if (params_.input.groups > 0) ActivateFirstChunk();
    if (warp >= 4) return Convolve(warp / 4 - 1);
    if (params_.input.groups > 0) ActivateRemainingChunks();
  }

 private:
  using Accumulators = float[kRows * kTileWidth / 2];

  static constexpr int kLoaderThreads = 64, kActivatorThreads = 64;
  enum BarrierId : uint8_t { kFirstChunkBarrier = 1, kActivatorBarrier, kMultiplierBarrier };

  struct Tile {
    int index, n, y, x, channel, phase;
  };

  __device__ void InitializeBarriers() {
    const auto initialize = [](auto& barriers, uint32_t arrivals) {
      for (uint64_t& barrier : barriers) ptx::mbarrier_init(&barrier, arrivals);
    };
    constexpr uint32_t kMultiplyingWarps = 8;
    initialize(shared_.input_loaded, 1);
    initialize(shared_.input_activated, kActivatorThreads);
    initialize(shared_.input_free, kMultiplyingWarps);
    initialize(shared_.weights_loaded, 1);
    initialize(shared_.weights_free, kMultiplyingWarps);
    initialize(shared_.output_free, 1);
    ptx::fence_proxy_async();
  }

  // Tiles that read the same pixels have adjacent indices, so that they share L2 cache lines.
  __device__ Tile DecodeTileIndex(unsigned index) const {
    Tile tile{.index = static_cast<int>(index)};
    const auto extract_coordinate = [&](unsigned extent) {
      const int value = index % extent;
      index /= extent;
      return value;
    };
    tile.channel = extract_coordinate(params_.channel_tile_count) * kTileChannels;
    tile.phase = extract_coordinate(params_.phase_count);
    tile.x = extract_coordinate(params_.tile_count_x) * kTileWidth;
    tile.y = extract_coordinate(params_.tile_count_y) * kRows;
    tile.n = index;
    return tile;
  }

  template <class Body>
  __device__ void ForEachTile(Body body) const {
    for (int index = blockIdx.x; index < params_.tile_count; index += gridDim.x)
      body(DecodeTileIndex(index));
  }

  template <class Body>
  __device__ void ForEachChunk(Body body) const {
#pragma unroll 1
    for (int part = 0; part < params_.part_count; ++part) {
#pragma unroll 1
      for (int c = 0; c < params_.part_channels[part]; c += kChunkChannels) body(part, c);
    }
  }

  // Calls body(pixel, y, x) for each tap: `pixel` is the index of its first pixel in the chunk, and
  // (y, x) its position in the kernel.
  template <class Body>
  __device__ void ForEachTap(const Tile& tile, int part, Body body) const {
    const int phase = params_.stride == Resample::kDown ? part : tile.phase;
    const int top = phase / 2, left = phase % 2, step = params_.stride == Resample::kNone ? 1 : 2;
#pragma unroll 1
    for (int y = 0; y < params_.taps; ++y) {
#pragma unroll 1
      for (int x = 0; x < params_.taps; ++x) {
        body((top + y) * pitch_ + left + x, top + step * y, left + step * x);
      }
    }
  }

  __device__ int chunk_pixels() const { return (kRows + 2 * params_.border) * pitch_; }

  __device__ void LoadWeights() {
    RingCursor<kWeightStages> ring;
    ForEachTile([&](const Tile& tile) {
      ForEachChunk([&](int part, int c) {
        ForEachTap(tile, part, [&](int /*pixel*/, int y, int x) {
          ring.WaitUntilEmpty(shared_.weights_free);
          LoadBox(params_.weights, {params_.part_offset[part] + c, x, y, tile.channel},
                  shared_.weights[ring.stage], kWeightBytes, &shared_.weights_loaded[ring.stage]);
          ring.Advance();
        });
      });
    });
  }

  __device__ void LoadInputs() {
    RingCursor<kInputStages> ring;
    WaitForInputs();
    ForEachTile([&](const Tile& tile) {
      ForEachChunk([&](int part, int c) {
        ring.WaitUntilEmpty(shared_.input_free);
        LoadBox(params_.parts[part], {c, tile.x - params_.border, tile.y - params_.border, tile.n},
                shared_.inputs[ring.stage], chunk_pixels() * kRowBytes,
                &shared_.input_loaded[ring.stage]);
        ring.Advance();
      });
    });
  }

  // No multiplication can start before this finishes, so all threads except the loaders take part.
  __device__ void ActivateFirstChunk() {
    constexpr int kThreadCount = kFusedThreads - kLoaderThreads;
    const Tile tile = DecodeTileIndex(blockIdx.x);
    ComputeAffineTable<kThreadCount>(tile.n, kFirstChunkBarrier);
    RingCursor<kInputStages>().WaitUntilFull(shared_.input_loaded);
    ActivateChunk<kThreadCount>(tile, 0, 0, shared_.inputs[0]);
    SyncNamedBarrier(kFirstChunkBarrier, kThreadCount);
  }

  __device__ void ActivateRemainingChunks() {
    RingCursor<kInputStages> ring;
    int image = DecodeTileIndex(blockIdx.x).n;
    ForEachTile([&](const Tile& tile) {
      if (tile.n != image) {
        image = tile.n;
        SyncNamedBarrier(kActivatorBarrier, kActivatorThreads);
        ComputeAffineTable<kActivatorThreads>(image, kActivatorBarrier);
      }
      ForEachChunk([&](int part, int c) {
        ring.WaitUntilFull(shared_.input_loaded);
        if (tile.index != blockIdx.x || part + c > 0) {
          ActivateChunk<kActivatorThreads>(tile, part, c, shared_.inputs[ring.stage]);
        }
        ptx::mbarrier_arrive(&shared_.input_activated[ring.stage]);
        ring.Advance();
      });
    });
  }

  template <int kThreadCount>
  __device__ void ComputeAffineTable(int n, int barrier_id) {
    ForEachAffine(params_.input, n, nullptr, threadIdx.x - kLoaderThreads, kThreadCount,
                  [&](int c, Affine affine) { shared_.affine[c] = {affine.a, affine.b}; });
    SyncNamedBarrier(barrier_id, kThreadCount);
  }

  // Each thread handles one vector of kLane channels. Pixels outside the image and channels past
  // the last stay zero.
  template <int kThreadCount>
  __device__ void ActivateChunk(const Tile& tile, int part, int c, char* chunk) const {
    constexpr int kStep = kThreadCount / 8,
                  kUnrollFactor = kThreadCount == kActivatorThreads ? 4 : 3;
    static_assert(kStep % 8 == 0, "a thread's pixels must have the same swizzle");
    c += threadIdx.x % 8 * kLane;
    if (c >= params_.part_channels[part]) return;
    float2 affine[kLane];
#pragma unroll
    for (int i = 0; i < kLane; ++i) affine[i] = shared_.affine[params_.part_offset[part] + c + i];
    const int first = (threadIdx.x - kLoaderThreads) / 8;
    chunk += GetSwizzledOffset(first, threadIdx.x % 8) - first * kRowBytes;
    for (int base_pixel = first; base_pixel < chunk_pixels(); base_pixel += kUnrollFactor * kStep) {
      uint4 bits[kUnrollFactor];
#pragma unroll
      for (int j = 0; j < kUnrollFactor; ++j) {
        const int pixel = base_pixel + j * kStep;
        if (pixel < chunk_pixels()) bits[j] = *reinterpret_cast<uint4*>(chunk + pixel * kRowBytes);
      }
#pragma unroll
      for (int j = 0; j < kUnrollFactor; ++j) {
        const unsigned pixel = base_pixel + j * kStep;
        const unsigned row = params_.border == 0 ? pixel / kTileWidth : pixel / (kTileWidth + 2);
        const unsigned y = tile.y - params_.border + row;
        const unsigned x = tile.x - params_.border + pixel - row * pitch_;
        ChannelVector values = ChannelVector::Load(&bits[j]);
#pragma unroll
        for (int i = 0; i < kLane; ++i) {
          values.v[i] = fmaf(affine[i].x, values.v[i], affine[i].y);
          if (params_.input.silu) values.v[i] = Silu(values.v[i]);
        }
        if (pixel < chunk_pixels() && y < params_.height && x < params_.width) {
          values.Store(chunk + pixel * kRowBytes);
        }
      }
    }
    ptx::fence_proxy_async(ptx::space_shared);
  }

  __device__ void Convolve(int warpgroup) {
    const bool is_leader = threadIdx.x % kWarpgroupThreads == 0;
    uint64_t* input_ready =
        params_.input.groups > 0 ? shared_.input_activated : shared_.input_loaded;
    RingCursor<kInputStages> inputs;
    RingCursor<kWeightStages> weights;
    RingCursor<1> output;
    Accumulators sums;
    ForEachTile([&](Tile tile) {
      tile.channel += warpgroup * kChunkChannels;
      // A tap's buffers are released once the next tap has started.
      int has_started = 0;
      bool chunk_ended = false;
      const auto release_buffers = [&] {
        if (threadIdx.x % 32 != 0) return;
        ptx::mbarrier_arrive(&shared_.weights_free[weights.previous_stage()]);
        if (chunk_ended) ptx::mbarrier_arrive(&shared_.input_free[inputs.previous_stage()]);
      };
      ForEachChunk([&](int part, int c) {
        const bool is_last_chunk =
            part + 1 == params_.part_count && c + kChunkChannels >= params_.part_channels[part];
        if (is_leader && is_last_chunk) PrepareOutput(tile, warpgroup);
        inputs.WaitUntilFull(input_ready);
        ForEachTap(tile, part, [&](int pixel, int /*y*/, int /*x*/) {
          const uint64_t a = MakeOperandDescriptor(
              shared_.weights[weights.stage] + warpgroup * kWeightBytes / 2, 8);
          const uint64_t b =
              MakeOperandDescriptor(shared_.inputs[inputs.stage] + pixel * kRowBytes, pitch_);
          weights.WaitUntilFull(shared_.weights_loaded);
          BeginWgmmaGroup();
#pragma unroll
          for (int k = 0; k < kChunkChannels / 16; ++k)
            IssueWgmma(sums, a + 2 * k, b + 2 * k, has_started | k);
          CommitWgmmaGroup();
          WaitForWgmmaGroups<1>();
          if (has_started != 0) release_buffers();
          has_started = 1;
          chunk_ended = false;
          weights.Advance();
        });
        chunk_ended = true;
        inputs.Advance();
      });
      const float2 bias = LoadBiasPair(tile);
      WaitForWgmmaGroups<0>();
#pragma unroll
      for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");  // Read only after the wait.
      release_buffers();
      output.WaitUntilFull(&shared_.output_free[warpgroup]);
      output.Advance();
      if (params_.output.residual != nullptr) {
        RunEpilogue<true>(tile, sums, bias, shared_.outputs[warpgroup]);
      } else {
        RunEpilogue<false>(tile, sums, bias, shared_.outputs[warpgroup]);
      }
      ptx::fence_proxy_async(ptx::space_shared);
      SyncNamedBarrier(kMultiplierBarrier + warpgroup, kWarpgroupThreads);
      if (is_leader) {
        StoreBox(params_.outputs[tile.phase], {tile.channel, tile.x, tile.y, tile.n},
                 shared_.outputs[warpgroup]);
      }
    });
    if (is_leader) ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
  }

  __device__ void PrepareOutput(const Tile& tile, int warpgroup) {
    ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    if (params_.output.residual == nullptr) {
      ptx::mbarrier_arrive(&shared_.output_free[warpgroup]);
    } else {
      LoadBox(params_.residual, {tile.channel, tile.x, tile.y, tile.n}, shared_.outputs[warpgroup],
              kOutputBytes, &shared_.output_free[warpgroup]);
    }
  }

  // Returns the first of this thread's two channels. The second is that plus 8.
  __device__ static int GetFirstThreadChannel(const Tile& tile) {
    return tile.channel + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4;
  }

  __device__ float2 LoadBiasPair(const Tile& tile) const {
    const Output& out = params_.output;
    const auto load_bias = [&](int c) {
      if (c >= out.channels) return 0.F;
      const Rows& image_bias = out.image_bias;
      return (out.bias == nullptr ? 0 : out.bias[c]) +
             (image_bias.values == nullptr ? 0 : image_bias.values[tile.n * image_bias.stride + c]);
    };
    return {load_bias(GetFirstThreadChannel(tile)), load_bias(GetFirstThreadChannel(tile) + 8)};
  }

  template <bool kResidual>
  __device__ void RunEpilogue(const Tile& tile, const Accumulators& sums, float2 bias,
                              char* staging_buffer) const {
    const int thread = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
    const uint32_t address =
        GetSharedAddress(staging_buffer) +
        GetSwizzledOffset(thread / 16 * 8 + thread % 8, 2 * warp + thread / 8 % 2);
    float2 sum[2] = {}, squares[2] = {};  // By channel; x and y are the thread's two columns.
#pragma unroll
    for (int row = 0; row < kRows; row += 2) {
      uint32_t bits[4] = {};
      if (kResidual) LoadTransposed(address + row * kTileWidth * kRowBytes, bits);
#pragma unroll
      for (int m = 0; m < 4; ++m) {
        const float shift = m % 2 == 0 ? bias.x : bias.y;
        float2 y = {sums[4 * row + 2 * m] + shift, sums[4 * row + 2 * m + 1] + shift};
        if (kResidual) y = {y.x + UnpackBf16Pair(bits[m]).x, y.y + UnpackBf16Pair(bits[m]).y};
        bits[m] = PackBf16Pair(y.x, y.y);
        if (row + m / 2 >= params_.height - tile.y) continue;
        sum[m % 2] = {sum[m % 2].x + y.x, sum[m % 2].y + y.y};
        squares[m % 2] = {fmaf(y.x, y.x, squares[m % 2].x), fmaf(y.y, y.y, squares[m % 2].y)};
      }
      StoreTransposed(address + row * kTileWidth * kRowBytes, bits);
    }
    if (params_.output.moments == nullptr) return;
    const int columns = params_.width - tile.x - thread % 4 * 2;
    const auto reduce_row = [&](float2 pair) {
      float total = (columns > 0 ? pair.x : 0) + (columns > 1 ? pair.y : 0);
      total += __shfl_xor_sync(~0U, total, 1);
      return total + __shfl_xor_sync(~0U, total, 2);
    };
    // Each of the four threads of a row atomically adds one of the row's four sums.
    const float2 first = {reduce_row(sum[0]), reduce_row(squares[0])};
    const float2 second = {reduce_row(sum[1]), reduce_row(squares[1])};
    const float2 pair = thread % 4 < 2 ? first : second;
    const int c = GetFirstThreadChannel(tile) + thread % 4 / 2 * 8;
    if (c < params_.output.channels) {
      atomicAdd(params_.output.moments + 2 * (tile.n * params_.output.channels + c) + thread % 2,
                thread % 2 == 0 ? pair.x : pair.y);
    }
  }

  const FusedConvParams& params_;
  SharedStorage& shared_;
  const int pitch_;  // Pixels in a row of a chunk.
};

}  // namespace recon::kernels::cuda
