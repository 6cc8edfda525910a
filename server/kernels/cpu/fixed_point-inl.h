// Quantization for int16 matrix products. Each row of the left operand and each column of the right
// operand is scaled to the same Euclidean norm and rounded. By Cauchy-Schwarz no sum can then
// overflow for any input, and a typical value keeps about 12 bits where bf16 keeps 8.
#if defined(RECON_KERNELS_CPU_FIXED_POINT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_FIXED_POINT_INL_H_
#undef RECON_KERNELS_CPU_FIXED_POINT_INL_H_
#else
#define RECON_KERNELS_CPU_FIXED_POINT_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "hwy/highway.h"
#include "server/kernels/cpu/lanes-inl.h"
#include "server/kernels/cpu/matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

using Int16Tag = hn::Repartition<int16_t, FloatTag>;

// Returns the quantization step for a row or column whose sum of squares is `sum_of_squares`. A NaN
// or infinity in `sum_of_squares` propagates to the step and so to every product.
HWY_INLINE Vec ComputeQuantizationStep(Vec sum_of_squares) {
  constexpr float kTargetNorm = 32'700;
  return hn::Sqrt(sum_of_squares + Splat(1e-36F)) * Splat(1 / kTargetNorm);
}

// Rounds low * factor and high * factor, and stores the results interleaved.
HWY_INLINE void StorePairs(Vec low, Vec high, Vec factor, int16_t* to) {
  const hn::RebindToUnsigned<FloatTag> word_tag;
  const auto lows = hn::BitCast(Int16Tag(), hn::MulAdd(low, factor, Splat(kRoundingBias)));
  const auto highs = hn::BitCast(word_tag, hn::MulAdd(high, factor, Splat(kRoundingBias)));
  hn::StoreU(hn::OddEven(hn::BitCast(Int16Tag(), hn::ShiftLeft<16>(highs)), lows), Int16Tag(), to);
}

// Calls body(column, low, high) for each pair of vectors in `row`, zero-padded past its end.
template <class Body>
HWY_INLINE void ForEachVectorPair(const Matrix& matrix, int64_t row, const Body& body) {
  const float* from = matrix.GetRow(row);
  const int64_t columns = matrix.columns;
  int64_t c = 0;
  for (; c + 2 * kLanes <= columns; c += 2 * kLanes) {
    body(c, FullLanes::Load(from + c), FullLanes::Load(from + c + kLanes));
  }
  if (HWY_UNLIKELY(c < columns)) {
    body(c, LoadRowVector(matrix, row, c), LoadRowVector(matrix, row, c + kLanes));
  }
}

// Writes each row as its quantized values, padded to a multiple of 2 * kLanes, followed by its
// quantization step as a float.
inline void QuantizeRows(Matrix matrix, int16_t* to, int64_t stride) {
  const int64_t depth = RoundUp(matrix.columns, 2 * kLanes);
  for (int64_t first = 0; first < matrix.rows; first += kLanes) {
    const int64_t count = std::min(kLanes, matrix.rows - first);
    HWY_ALIGN float steps[kLanes] = {};
    HWY_ALIGN float factors[kLanes];
    for (int64_t i = 0; i < count; ++i) {
      Vec lows = Splat(0), highs = Splat(0);
      ForEachVectorPair(matrix, first + i, [&](int64_t, Vec low, Vec high) HWY_ATTR {
        lows = hn::MulAdd(low, low, lows);
        highs = hn::MulAdd(high, high, highs);
      });
      steps[i] = hn::ReduceSum(FloatTag(), lows + highs);
    }
    const Vec step = ComputeQuantizationStep(FullLanes::Load(steps));
    FullLanes::Store(step, steps);
    FullLanes::Store(Splat(1) / step, factors);
    for (int64_t i = 0; i < count; ++i, to += stride) {
      const Vec factor = Splat(factors[i]);
      ForEachVectorPair(matrix, first + i, [&](int64_t c, Vec low, Vec high) HWY_ATTR {
        StorePairs(low, high, factor, to + c);
      });
      hwy::CopyBytes<sizeof(float)>(steps + i, to + depth);
    }
  }
}

// Quantizes the kLanes columns starting at `column`. Rows are interleaved in pairs, as QuantizeRows
// interleaves a row's elements. Pairs are `stride` elements apart, followed by the quantization
// steps.
inline void QuantizeColumns(Matrix matrix, int64_t column, int16_t* to, int64_t stride) {
  Vec sum_of_squares = Splat(0);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const Vec value = LoadRowVector(matrix, row, column);
    sum_of_squares += value * value;
  }
  const Vec step = ComputeQuantizationStep(sum_of_squares), factor = Splat(1) / step;
  for (int64_t first = 0; first < matrix.rows; first += 2 * kLanes) {
    for (int64_t row = first; row < first + kLanes; ++row, to += stride) {
      StorePairs(LoadRowVector(matrix, row, column), LoadRowVector(matrix, row + kLanes, column),
                 factor, to);
    }
  }
  hn::StoreU(hn::BitCast(Int16Tag(), step), Int16Tag(), to);
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
