// A 32x32 block of fp32 accumulators, as four AMX tiles. Highway does not support AMX, so there are
// two implementations: intrinsics, and a portable emulation that lets any processor test the
// callers.
#if defined(RECON_KERNELS_CPU_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_TILES_INL_H_
#undef RECON_KERNELS_CPU_TILES_INL_H_
#else
#define RECON_KERNELS_CPU_TILES_INL_H_
#endif

#include <cstdint>

#include "hwy/highway.h"
#include "server/kernels/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

// A tile is 16 rows of 32 bf16, or of 16 fp32.
inline constexpr int64_t kTileRows = 16;
inline constexpr int64_t kTileDepth = 32;

class EmulatedTiles {
 public:
  void Zero() { hwy::ZeroBytes(sums_, sizeof(sums_)); }

  // `upper` and `lower` are each a tile, with rows `stride` apart. `weights` is 32 columns of
  // kTileDepth rows, with each pair of rows interleaved.
  void MulAdd(const Bf16* upper, const Bf16* lower, int64_t stride, const Bf16* weights) {
    const hn::Repartition<Bf16, FloatTag> pair_tag;
    for (int64_t r = 0; r < kBlockSize; ++r) {
      const Bf16* row = (r < kTileRows ? upper : lower) + r % kTileRows * stride;
      for (int64_t c = 0; c < kBlockSize; c += kLanes) {
        Vec sum = FullLanes::Load(&sums_[r][c]);
        for (int64_t k = 0; k < kTileDepth; k += 2) {
          sum += hn::WidenMulPairwiseAdd(FloatTag(), hn::BitCast(pair_tag, SplatWord(row + k)),
                                         hn::LoadU(pair_tag, weights + k * kBlockSize + 2 * c));
        }
        FullLanes::Store(sum, &sums_[r][c]);
      }
    }
  }

  void Store(float* upper, float* lower, int64_t stride) const {
    for (int64_t r = 0; r < kBlockSize; ++r) {
      float* row = (r < kTileRows ? upper : lower) + r % kTileRows * stride;
      hwy::CopyBytes<sizeof(sums_[r])>(sums_[r], row);
    }
  }

 private:
  static constexpr int64_t kBlockSize = 2 * kTileRows;
  float sums_[kBlockSize][kBlockSize];
};

#if HWY_TARGET == HWY_AVX3_SPR
// Tiles 0 to 3 hold the accumulators, 4 and 5 the input rows, and 6 and 7 the weights.
class AmxTiles {
 public:
  // Loads the tile configuration, which other code on this thread may have changed or released.
  __attribute__((target("amx-tile"))) AmxTiles() {
    struct alignas(64) Config {
      uint8_t palette = 1;
      uint8_t reserved[15] = {};
      uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Config kConfig;
    _tile_loadconfig(&kConfig);
  }

  static HWY_INLINE void Zero() {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }

  static HWY_INLINE void MulAdd(const Bf16* upper, const Bf16* lower, int64_t stride,
                                const Bf16* weights) {
    constexpr int64_t kPitch = 2 * kTileDepth * sizeof(Bf16);
    _tile_loadd(4, upper, stride * sizeof(Bf16));
    _tile_stream_loadd(6, weights, kPitch);
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, weights + kTileDepth, kPitch);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, lower, stride * sizeof(Bf16));
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }

  static HWY_INLINE void Store(float* upper, float* lower, int64_t stride) {
    _tile_stored(0, upper, stride * sizeof(float));
    _tile_stored(1, upper + kTileRows, stride * sizeof(float));
    _tile_stored(2, lower, stride * sizeof(float));
    _tile_stored(3, lower + kTileRows, stride * sizeof(float));
  }
};
#endif

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
