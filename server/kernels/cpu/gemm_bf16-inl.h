// The matrix product on bf16 operands, with fp32 sums, in the blocks that AMX multiplies.
#if defined(RECON_KERNELS_CPU_GEMM_BF16_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_GEMM_BF16_INL_H_
#undef RECON_KERNELS_CPU_GEMM_BF16_INL_H_
#else
#define RECON_KERNELS_CPU_GEMM_BF16_INL_H_
#endif

#include <algorithm>

#include "hwy/highway.h"
#include "server/kernels/cpu/gemm-inl.h"
#include "server/kernels/cpu/lanes-inl.h"
#include "server/kernels/cpu/simd.h"
#include "server/kernels/cpu/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

template <>
struct Gemm<Bf16> {
  static constexpr int64_t kDepthMultiple = kTileDepth;
  static constexpr int64_t kRowMultiple = kTileRows;
  static constexpr int64_t kTrailerSize = 0;

  static void PackLeft(const Matrix& matrix, Bf16* to, int64_t stride) {
    CopyRows(matrix, RoundUp(matrix.columns, kDepthMultiple), to, stride);
  }

  // A panel consists of micro-panels of kMicroPanelWidth columns. In each, every pair of rows is
  // interleaved.
  static void PackRight(const Matrix& matrix, Bf16* panel) {
    const hn::RebindToUnsigned<FloatTag> word_tag;
    const hn::Rebind<uint16_t, FloatTag> half_word_tag;
    const auto load_bf16_bits = [&](int64_t row, int64_t column) HWY_ATTR {
      const auto rounded = hn::DemoteTo(Bf16Tag(), LoadRowVector(matrix, row, column));
      return hn::PromoteTo(word_tag, hn::BitCast(half_word_tag, rounded));
    };
    for (int64_t first = 0; first < kPanelWidth; first += kMicroPanelWidth) {
      for (int64_t row = 0; row < RoundUp(matrix.rows, kDepthMultiple); row += 2) {
        for (int64_t i = first; i < first + kMicroPanelWidth; i += kLanes, panel += 2 * kLanes) {
          hn::StoreU(hn::Or(load_bf16_bits(row, i), hn::ShiftLeft<16>(load_bf16_bits(row + 1, i))),
                     word_tag, reinterpret_cast<uint32_t*>(panel));
        }
      }
    }
  }

  // Like Gemm<float>::Multiply, but each line of `out` is padded to a multiple of kRowMultiple
  // rows.
  static HWY_NOINLINE void Multiply(const LeftOperand<Bf16>& a, PackedPanel<Bf16> b,
                                    ProductBuffer out, PendingTransfers& transfers) {
#if HWY_TARGET == HWY_AVX3_SPR
    if (HasAmx()) return MultiplyWithTiles<AmxTiles>(a, b, out, transfers);
#endif
    MultiplyWithTiles<EmulatedTiles>(a, b, out, transfers);
  }

 private:
  static constexpr int64_t kMicroPanelWidth = 2 * kTileRows;
  static constexpr int64_t kMaxPrefetchRate = 8;

  // Two groups of 16 rows, times one micro-panel.
  struct Block {
    std::array<const Bf16* const*, 2> starts{};
    std::array<int64_t, 2> offsets{};
    std::array<float*, 2> out{};
    const Bf16* micro_panel = nullptr;
    int64_t out_stride = 0;
    const Bf16* prefetch_address = nullptr;
    int64_t prefetch_rate = 0;  // Cache lines to prefetch per step.
  };

  template <class Tiles>
  static void MultiplyWithTiles(const LeftOperand<Bf16>& a, PackedPanel<Bf16> b, ProductBuffer out,
                                PendingTransfers& transfers) {
    Tiles tiles;
    const int64_t groups_per_line = CeilDiv(a.rows, kRowMultiple),
                  group_count = a.lines * groups_per_line;
    Block block{.out_stride = out.row_stride,
                .prefetch_address = b.next,
                .prefetch_rate =
                    std::min(kMaxPrefetchRate, CeilDiv(kMicroPanelWidth, CeilDiv(group_count, 2)))};
    for (int64_t group = 0; group < group_count; group += 2) {
      for (int64_t first = 0; first < b.columns; first += kMicroPanelWidth) {
        for (int i = 0; i < 2; ++i) {
          const int64_t g = std::min(group + i, group_count - 1);  // An odd last group runs twice.
          block.starts[i] = a.starts + g / groups_per_line * a.taps;
          block.offsets[i] = g % groups_per_line * kRowMultiple * a.row_stride;
          block.out[i] = out.data + g * kRowMultiple * out.row_stride + first;
        }
        block.micro_panel = b.data + first * a.taps * a.depth;
        MultiplyBlock(tiles, a, block, transfers);
        block.prefetch_address += a.taps * a.depth * block.prefetch_rate;
      }
    }
  }

  template <class Tiles>
  static HWY_INLINE void MultiplyBlock(Tiles& tiles, const LeftOperand<Bf16>& a, Block block,
                                       PendingTransfers& transfers) {
    const int64_t stride = a.row_stride, depth = a.depth;
    tiles.Zero();
    for (int64_t tap = 0; tap < a.taps; ++tap) {
      const Bf16* upper = block.starts[0][tap] + block.offsets[0];
      const Bf16* lower = block.starts[1][tap] + block.offsets[1];
      for (int64_t k = 0; k < depth;
           k += kDepthMultiple, block.micro_panel += kDepthMultiple * kMicroPanelWidth) {
        tiles.MulAdd(upper + k, lower + k, stride, block.micro_panel);
        for (int64_t i = 0; i < block.prefetch_rate;
             ++i, block.prefetch_address += kDepthMultiple) {
          PrefetchToL2(block.prefetch_address);
        }
        transfers.ProcessOnePixel();
      }
    }
    tiles.Store(block.out[0], block.out[1], block.out_stride);
  }
};

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
