// Each lane holds a different column or row, so a butterfly needs no shuffle.
#include "server/tensor/fft_passes.h"

#include <algorithm>
#include <array>
#include <numbers>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/tensor/fft_passes.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace recon::tensor::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kFftWidthMultiple>;
using Vec = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// The hardware does not prefetch along a column, whose values are a row apart.
constexpr int64_t kPrefetchColumns = 16;

struct ComplexVec {
  Vec real;
  Vec imag;
};

HWY_INLINE ComplexVec Add(ComplexVec a, ComplexVec b) { return {a.real + b.real, a.imag + b.imag}; }
HWY_INLINE ComplexVec Subtract(ComplexVec a, ComplexVec b) {
  return {a.real - b.real, a.imag - b.imag};
}
HWY_INLINE ComplexVec Multiply(ComplexVec a, ComplexVec b) {
  return {hn::MulSub(a.real, b.real, a.imag * b.imag), hn::MulAdd(a.real, b.imag, a.imag * b.real)};
}
HWY_INLINE ComplexVec Multiply(ComplexVec a, std::complex<float> b) {
  return Multiply(a, {hn::Set(Floats(), b.real()), hn::Set(Floats(), b.imag())});
}
// Returns sum + factor a.
HWY_INLINE ComplexVec AddScaled(ComplexVec sum, float factor, ComplexVec a) {
  const Vec factors = hn::Set(Floats(), factor);
  return {hn::MulAdd(factors, a.real, sum.real), hn::MulAdd(factors, a.imag, sum.imag)};
}
// Exchanging the parts before and after a forward operation gives its conjugate.
HWY_INLINE ComplexVec SwapParts(ComplexVec a) { return {a.imag, a.real}; }

// Sets `low` to even - i odd, and `high` to even + i odd.
HWY_INLINE void CombineParts(ComplexVec even, ComplexVec odd, ComplexVec& low, ComplexVec& high) {
  low = {even.real + odd.imag, even.imag - odd.real};
  high = {even.real - odd.imag, even.imag + odd.real};
}

// The forward DFT of `x`, in place.
template <int kRadix>
HWY_INLINE void ApplyButterfly(ComplexVec (&x)[kRadix]) {
  const ComplexVec first = x[0];
  const ComplexVec zero{hn::Zero(Floats()), hn::Zero(Floats())};
  if constexpr (kRadix == 2) {
    x[0] = Add(first, x[1]);
    x[1] = Subtract(first, x[1]);
  } else if constexpr (kRadix == 3) {
    constexpr float kSine = 0.866025404F;  // Of 2 pi / 3.
    const ComplexVec sum = Add(x[1], x[2]);
    x[0] = Add(first, sum);
    CombineParts(AddScaled(first, -0.5F, sum), AddScaled(zero, kSine, Subtract(x[1], x[2])), x[1],
                 x[2]);
  } else if constexpr (kRadix == 4) {
    const ComplexVec even_sum = Add(first, x[2]);
    const ComplexVec odd_sum = Add(x[1], x[3]);
    CombineParts(Subtract(first, x[2]), Subtract(x[1], x[3]), x[1], x[3]);
    x[0] = Add(even_sum, odd_sum);
    x[2] = Subtract(even_sum, odd_sum);
  } else {
    // Of 2 pi / 5 and 4 pi / 5.
    constexpr float kCosines[] = {0.309016994F, -0.809016994F};
    constexpr float kSines[] = {0.951056516F, 0.587785252F};
    const ComplexVec sums[] = {Add(x[1], x[4]), Add(x[2], x[3])};
    const ComplexVec differences[] = {Subtract(x[1], x[4]), Subtract(x[2], x[3])};
    x[0] = Add(first, Add(sums[0], sums[1]));
    CombineParts(AddScaled(AddScaled(first, kCosines[0], sums[0]), kCosines[1], sums[1]),
                 AddScaled(AddScaled(zero, kSines[0], differences[0]), kSines[1], differences[1]),
                 x[1], x[4]);
    CombineParts(AddScaled(AddScaled(first, kCosines[1], sums[0]), kCosines[0], sums[1]),
                 AddScaled(AddScaled(zero, kSines[1], differences[0]), -kSines[0], differences[1]),
                 x[2], x[3]);
  }
}

template <bool kInverse, int kRadix>
void ApplyStage(const FftPlan::Stage& stage, int64_t size, ComplexVec* values) {
  const int64_t stride = stage.stride;
  const std::complex<float>* const first_twiddles = stage.twiddles.data();
  for (ComplexVec* block = values; block != values + size; block += kRadix * stride) {
    for (int64_t i = 0; i < stride; ++i) {
      const std::complex<float>* twiddles = first_twiddles + i * kRadix;
      ComplexVec x[kRadix];
      HWY_UNROLL(5)
      for (int k = 0; k < kRadix; ++k) {
        x[k] = kInverse ? SwapParts(block[i + k * stride]) : block[i + k * stride];
        if (kInverse && k > 0) x[k] = Multiply(x[k], twiddles[k]);
      }
      ApplyButterfly(x);
      HWY_UNROLL(5)
      for (int k = 0; k < kRadix; ++k) {
        if (!kInverse && k > 0) x[k] = Multiply(x[k], twiddles[k]);
        block[i + k * stride] = kInverse ? SwapParts(x[k]) : x[k];
      }
    }
  }
}

// The forward transform leaves its output in digit-reversed order, which the inverse one reads.
// Neither is normalized.
template <bool kInverse>
void Transform(const FftPlan& plan, ComplexVec* values) {
  constexpr std::array kStageFunctions = {ApplyStage<kInverse, 2>, ApplyStage<kInverse, 3>,
                                          ApplyStage<kInverse, 4>, ApplyStage<kInverse, 5>};
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    const FftPlan::Stage& stage = plan.stages[kInverse ? plan.stages.size() - 1 - i : i];
    kStageFunctions[stage.radix - 2](stage, plan.size, values);
  }
}

// Transposes the real and the imaginary parts of kLanes vectors.
HWY_INLINE void TransposeBlock(const ComplexVec* from, ComplexVec* to) {
  HWY_UNROLL(2)
  for (Vec ComplexVec::* part : {&ComplexVec::real, &ComplexVec::imag}) {
    Vec rows[kLanes];
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes; ++i) rows[i] = from[i].*part;
    HWY_UNROLL(3)
    for (int round = 1; round < kLanes; round *= 2) {
      Vec next[kLanes];
      HWY_UNROLL(4)
      for (int64_t i = 0; i < kLanes / 2; ++i) {
        next[2 * i] = hn::InterleaveWholeLower(Floats(), rows[i], rows[i + kLanes / 2]);
        next[2 * i + 1] = hn::InterleaveWholeUpper(Floats(), rows[i], rows[i + kLanes / 2]);
      }
      HWY_UNROLL(8)
      for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes; ++i) to[i].*part = rows[i];
  }
}

// Returns the block of the grid with the rows from `y` and the columns from `x`. The grid is
// [height / kLanes][width] vectors, each with one column of kLanes rows.
HWY_INLINE ComplexVec* GetGridBlock(const FftPass& pass, int64_t y, int64_t x) {
  return reinterpret_cast<ComplexVec*>(pass.grid) + y / kLanes * pass.row_plan->size + x;
}

void TransformColumns(const FftPass& pass, int64_t x, float* scratch) {
  const auto [data, height, width, row_stride] = pass.plane;
  const int64_t size = pass.column_plan->size;
  const int64_t count = std::clamp<int64_t>(width - x, 0, kLanes);
  const bool prefetches = x + kPrefetchColumns < width;
  const auto load = [&](int64_t y) HWY_ATTR {
    if (y >= height || count == 0) return hn::Zero(Floats());
    const float* from = data + y * row_stride + x;
    if (prefetches) hwy::Prefetch(from + kPrefetchColumns);
    return count == kLanes ? hn::LoadU(Floats(), from) : hn::LoadN(Floats(), from, count);
  };
  auto* column = reinterpret_cast<ComplexVec*>(scratch);
  for (int64_t y = 0; y < size; ++y) {
    column[y] = Multiply({load(y), load(y + size)}, pass.row_weights[y]);
  }
  if (count > 0) Transform<false>(*pass.column_plan, column);
  for (int64_t y = 0; y < size; y += kLanes) TransposeBlock(column + y, GetGridBlock(pass, y, x));
}

void InvertColumns(const FftPass& pass, int64_t x, float* scratch) {
  const auto [data, height, width, row_stride] = pass.plane;
  const int64_t size = pass.column_plan->size;
  const int64_t count = std::min(width - x, kLanes);
  const bool prefetches = x + kPrefetchColumns < width;
  const auto store = [&](Vec values, int64_t y) HWY_ATTR {
    if (y >= height) return;
    float* to = data + y * row_stride + x;
    if (prefetches) hwy::Prefetch(to + kPrefetchColumns);
    count == kLanes ? hn::StoreU(values, Floats(), to) : hn::StoreN(values, Floats(), to, count);
  };
  auto* column = reinterpret_cast<ComplexVec*>(scratch);
  for (int64_t y = 0; y < size; y += kLanes) TransposeBlock(GetGridBlock(pass, y, x), column + y);
  Transform<true>(*pass.column_plan, column);
  const float scale = 1 / static_cast<float>(size * pass.row_plan->size);
  for (int64_t y = 0; y < size; ++y) {
    const ComplexVec value = Multiply(column[y], scale * std::conj(pass.row_weights[y]));
    store(value.real, y);
    store(value.imag, y + size);
  }
}

void FilterRows(const FftPass& pass, int64_t y) {
  const int64_t size = pass.row_plan->size;
  ComplexVec* row = GetGridBlock(pass, y, 0);
  Transform<false>(*pass.row_plan, row);
  for (int64_t x = 0, index = y * size; x < size; ++x, index += kLanes) {
    if (pass.spectrum == nullptr) {
      const ComplexVec value = row[x];
      hn::StoreInterleaved2(value.real, value.imag, Floats(), pass.grid + 2 * index);
    } else if (pass.is_spectrum_complex) {
      ComplexVec gain;
      hn::LoadInterleaved2(Floats(), pass.spectrum + 2 * index, gain.real, gain.imag);
      row[x] = Multiply(row[x], gain);
    } else {
      const Vec gain = hn::LoadU(Floats(), pass.spectrum + index);
      row[x] = {row[x].real * gain, row[x].imag * gain};
    }
  }
  if (pass.spectrum != nullptr) Transform<true>(*pass.row_plan, row);
}

FftRoutines MakeFftRoutines() { return {kLanes, TransformColumns, FilterRows, InvertColumns}; }

}  // namespace
}  // namespace recon::tensor::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recon::tensor {

HWY_EXPORT(MakeFftRoutines);

const FftRoutines& GetFftRoutines() {
  static const FftRoutines routines = HWY_DYNAMIC_DISPATCH(MakeFftRoutines)();
  return routines;
}

FftPlan::FftPlan(int64_t length) : size(length) {
  for (const int radix : {5, 3, 4, 2}) {
    for (; length % radix == 0; length /= radix) {
      Stage& stage = stages.emplace_back(radix, length / radix);
      const double angle_step = -2 * std::numbers::pi / static_cast<double>(length);
      for (int64_t i = 0; i < stage.stride; ++i) {
        for (int k = 0; k < radix; ++k) {
          stage.twiddles.emplace_back(std::polar(1.0, angle_step * static_cast<double>(i * k)));
        }
      }
    }
  }
}

}  // namespace recon::tensor
#endif
