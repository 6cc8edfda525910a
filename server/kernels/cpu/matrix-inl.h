// Reading, copying and transposing fp32 matrices.
#if defined(RECON_KERNELS_CPU_MATRIX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_MATRIX_INL_H_
#undef RECON_KERNELS_CPU_MATRIX_INL_H_
#else
#define RECON_KERNELS_CPU_MATRIX_INL_H_
#endif

#include "hwy/highway.h"
#include "server/kernels/cpu/lanes-inl.h"
#include "server/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

// Returns a stride for rows of `size` elements that maps adjacent rows to different cache sets.
template <class T>
constexpr int64_t ComputePaddedStride(int64_t size) {
  constexpr int64_t kElementsPerCacheLine = 64 / sizeof(T);
  return (CeilDiv(size, kElementsPerCacheLine) | 1) * kElementsPerCacheLine;
}

// Loads the kLanes elements of `row` starting at `column`. Those outside the matrix are zero.
HWY_INLINE Vec LoadRowVector(const Matrix& matrix, int64_t row, int64_t column) {
  if (HWY_UNLIKELY(row >= matrix.rows || column >= matrix.columns)) return Splat(0);
  const float* from = matrix.GetRow(row) + column;
  if (HWY_LIKELY(column + kLanes <= matrix.columns)) return FullLanes::Load(from);
  return hn::LoadN(FloatTag(), from, matrix.columns - column);
}

// Copies `matrix` to `to`, zero-padding each row to `depth` rounded up to a multiple of kLanes.
template <class T>
void CopyRows(Matrix matrix, int64_t depth, T* to, int64_t stride) {
  for (int64_t row = 0; row < matrix.rows; ++row, to += stride) {
    for (int64_t c = 0; c < depth; c += kLanes) {
      FullLanes::Store(LoadRowVector(matrix, row, c), to + c);
    }
  }
}

// Reads and writes full 4x4 blocks, so both buffers must be padded to multiples of 4.
inline void Transpose(Matrix matrix, float* to, int64_t stride) {
  const hn::FixedTag<float, 4> quad_tag;
  for (int64_t row = 0; row < matrix.rows; row += 4) {
    for (int64_t column = 0; column < matrix.columns; column += 4) {
      const auto load_row = [&](int64_t i) HWY_ATTR {
        return hn::LoadU(quad_tag, matrix.GetRow(row + i) + column);
      };
      const auto store_row_pair = [&](int64_t i, auto even, auto odd) HWY_ATTR {
        float* out = to + (column + i) * stride + row;
        hn::StoreU(hn::InterleaveLower(quad_tag, even, odd), quad_tag, out);
        hn::StoreU(hn::InterleaveUpper(quad_tag, even, odd), quad_tag, out + stride);
      };
      const auto r0 = load_row(0), r1 = load_row(1), r2 = load_row(2), r3 = load_row(3);
      store_row_pair(0, hn::InterleaveLower(quad_tag, r0, r2),
                     hn::InterleaveLower(quad_tag, r1, r3));
      store_row_pair(2, hn::InterleaveUpper(quad_tag, r0, r2),
                     hn::InterleaveUpper(quad_tag, r1, r3));
    }
  }
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
