// The matrix product used by every convolution and by attention.
#if defined(RECON_KERNELS_CPU_GEMM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_GEMM_INL_H_
#undef RECON_KERNELS_CPU_GEMM_INL_H_
#else
#define RECON_KERNELS_CPU_GEMM_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "hwy/highway.h"
#include "server/kernels/cpu/fixed_point-inl.h"
#include "server/kernels/cpu/lanes-inl.h"
#include "server/kernels/cpu/matrix-inl.h"
#include "server/kernels/cpu/simd.h"
#include "server/kernels/cpu/transfer_task.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

// A left operand that is read in place: `lines` lines of `rows` rows each. A row concatenates
// `depth` elements per tap; starts[line * taps + tap] points to those of a line's first row.
template <class P>
struct LeftOperand {
  const P* const* starts;
  int64_t depth;
  int64_t rows;
  int64_t row_stride;
  int64_t lines = 1;
  int64_t taps = 1;
};

// A packed right operand of kPanelWidth columns, of which the first `columns` are valid.
template <class P>
struct PackedPanel {
  const P* data;
  int64_t columns;
  // The next panel. Weights are not in cache, so it is prefetched at a uniform rate while this one
  // is multiplied.
  const P* next;
};

// [line][row][kPanelWidth columns]
struct ProductBuffer {
  float* data;
  int64_t row_stride = kPanelWidth;
};

// The matrix product in vector registers, for operands of type P: float or int16_t.
template <class P>
struct Gemm {
  static constexpr bool kQuantized = std::is_same_v<P, int16_t>;
  // The depth of both operands is padded to a multiple of this, plus kTrailerSize elements.
  static constexpr int64_t kDepthMultiple = kQuantized ? 2 * kLanes : 1;
  static constexpr int64_t kTrailerSize = kQuantized ? 2 : 0;
  // Multiply may read and write rows up to a multiple of this in each line.
  static constexpr int64_t kRowMultiple = 1;

  // Converts `matrix` to the left operand format, with rows `stride` elements apart.
  static void PackLeft(const Matrix& matrix, P* to, int64_t stride) {
    if constexpr (kQuantized) {
      QuantizeRows(matrix, to, stride);
    } else {
      CopyRows(matrix, matrix.columns, to, stride);
    }
  }

  // Packs `matrix` into `panel` as consecutive row-major micro-panels of kMicroPanelWidth columns.
  static void PackRight(const Matrix& matrix, P* panel) {
    const int64_t rows = RoundUp(matrix.rows, kDepthMultiple) + kTrailerSize;
    for (int64_t c = 0; c < kPanelWidth; c += kLanes) {
      P* to = panel + c / kMicroPanelWidth * kMicroPanelWidth * rows +
              c % kMicroPanelWidth * kElementsPerLane;
      if constexpr (kQuantized) {
        QuantizeColumns(matrix, c, to, kElementsPerLane * kMicroPanelWidth);
      } else {
        for (int64_t r = 0; r < rows; ++r) {
          FullLanes::Store(LoadRowVector(matrix, r, c), to + r * kMicroPanelWidth);
        }
      }
    }
  }

  // Does not run the pending transfers, which would compete for the same vector units.
  static HWY_NOINLINE void Multiply(const LeftOperand<P>& a, PackedPanel<P> b, ProductBuffer out,
                                    PendingTransfers& /*transfers*/) {
    const int64_t steps = a.taps * a.depth, group_count = CeilDiv(a.rows, kMaxRows);
    Cursor cursor{.prefetch_address = b.next,
                  .prefetch_rate = CeilDiv(kMicroPanelWidth, group_count * a.lines)};
    for (int64_t first = 0; first < b.columns; first += kMicroPanelWidth) {
      cursor.micro_panel = b.data + first * (steps + kTrailerSize);
      for (int64_t line = 0; line < a.lines; ++line) {
        cursor.starts = a.starts + line * a.taps;
        for (int64_t group = 0; group < group_count; ++group) {
          cursor.row = group * a.rows / group_count;
          cursor.out = out.data + (line * a.rows + cursor.row) * out.row_stride + first;
          MultiplyRows<kMaxRows>((group + 1) * a.rows / group_count - cursor.row, a, cursor,
                                 out.row_stride);
          cursor.prefetch_address += steps * cursor.prefetch_rate;
        }
      }
    }
  }

 private:
  // The accumulators fill three quarters of the registers.
  static constexpr int kMaxRows = 6;
  static constexpr int kVectors = kLanes >= 16 ? 4 : 2;
  static constexpr int64_t kMicroPanelWidth = kVectors * kLanes;
  static constexpr int64_t kElementsPerLane = kQuantized ? 2 : 1;

  using OperandTag = hn::Repartition<P, FloatTag>;
  using AccumulatorTag = hn::Rebind<std::conditional_t<kQuantized, int32_t, float>, FloatTag>;

  struct Cursor {
    const P* const* starts = nullptr;
    int64_t row = 0;
    const P* micro_panel = nullptr;
    const P* prefetch_address = nullptr;
    int64_t prefetch_rate = 0;
    float* out = nullptr;
  };

  static HWY_INLINE hn::Vec<AccumulatorTag> MulAdd(hn::Vec<OperandTag> a, hn::Vec<OperandTag> b,
                                                   hn::Vec<AccumulatorTag> sum) {
    if constexpr (kQuantized) {
      auto odd_sum = hn::Zero(AccumulatorTag());
      sum = hn::ReorderWidenMulAccumulate(AccumulatorTag(), a, b, sum, odd_sum);
      return hn::RearrangeToOddPlusEven(sum, odd_sum);
    } else {
      return hn::MulAdd(a, b, sum);
    }
  }

  // The loop needs all 16 AVX2 registers. If it is inlined, GCC 16 spills an accumulator.
  template <int kRows>
  static HWY_NOINLINE void MultiplyRows(int64_t rows, const LeftOperand<P>& a, const Cursor& cursor,
                                        int64_t out_stride) {
    if constexpr (kRows > 1) {
      if (rows < kRows) return MultiplyRows<kRows - 1>(rows, a, cursor, out_stride);
    }
    const int64_t stride = a.row_stride, depth = a.depth, taps = a.taps;
    const P* micro_panel = cursor.micro_panel;
    const P* prefetch_address = cursor.prefetch_address;
    const int64_t prefetch_stride = kElementsPerLane * cursor.prefetch_rate;
    float* const first_out = cursor.out;
    const P* const column_steps = micro_panel + taps * depth * kMicroPanelWidth;
    for (int64_t tap = 0; tap < taps; ++tap) {
      hn::Vec<AccumulatorTag> sums[kRows][kVectors];
      HWY_UNROLL(24)
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i / kVectors][i % kVectors] = hn::Zero(AccumulatorTag());
      }
      const P* x = cursor.starts[tap] + cursor.row * stride;
      for (const P* const end = x + depth; x != end; x += kElementsPerLane) {
        hn::Vec<OperandTag> weights[kVectors];
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          weights[v] = hn::LoadU(OperandTag(), micro_panel + v * kLanes * kElementsPerLane);
        }
        PrefetchToL2(prefetch_address);
        micro_panel += kElementsPerLane * kMicroPanelWidth;
        prefetch_address += prefetch_stride;
        HWY_UNROLL(6)
        for (int r = 0; r < kRows; ++r) {
          const auto factor = hn::BitCast(OperandTag(), SplatWord(x + r * stride));
          HWY_UNROLL(4)
          for (int v = 0; v < kVectors; ++v) sums[r][v] = MulAdd(factor, weights[v], sums[r][v]);
        }
      }
      HWY_UNROLL(24)
      for (int i = 0; i < kRows * kVectors; ++i) {
        const int r = i / kVectors, v = i % kVectors;
        float* out = first_out + r * out_stride + v * kLanes;
        Vec product;
        if constexpr (kQuantized) {
          const auto column_step =
              hn::LoadU(OperandTag(), column_steps + v * kLanes * kElementsPerLane);
          product = hn::ConvertTo(FloatTag(), sums[r][v]) * hn::BitCast(FloatTag(), column_step) *
                    SplatWord(x + r * stride);
        } else {
          product = sums[r][v];
        }
        FullLanes::Store(tap == 0 ? product : product + FullLanes::Load(out), out);
      }
    }
  }
};

// Sizes, in elements, of a left operand's row and of a panel.
template <class P>
constexpr int64_t ComputePaddedDepth(int64_t depth) {
  return RoundUp(depth, Gemm<P>::kDepthMultiple);
}
template <class P>
constexpr int64_t ComputeRowStride(int64_t depth) {
  return ComputePaddedStride<P>(ComputePaddedDepth<P>(depth) + Gemm<P>::kTrailerSize);
}
template <class P>
constexpr int64_t ComputePanelSize(int64_t depth) {
  return (ComputePaddedDepth<P>(depth) + Gemm<P>::kTrailerSize) * kPanelWidth;
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
