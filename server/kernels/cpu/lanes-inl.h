// Loop helpers and activation functions for fp32 SIMD vectors.
#if defined(RECON_KERNELS_CPU_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_LANES_INL_H_
#undef RECON_KERNELS_CPU_LANES_INL_H_
#else
#define RECON_KERNELS_CPU_LANES_INL_H_
#endif

#include <cstdint>
#include <numbers>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Bf16 = hwy::bfloat16_t;
using Bf16Tag = hn::Rebind<Bf16, FloatTag>;
using Vec = hn::Vec<FloatTag>;
inline constexpr int64_t kLanes = hn::MaxLanes(FloatTag());

// Adding this to a float of small magnitude leaves the nearest integer in the low mantissa bits.
inline constexpr float kRoundingBias = 0x1.8p23F;

HWY_INLINE Vec Splat(float value) { return hn::Set(FloatTag(), value); }

// Broadcasts the 32 bits at `from` to every lane.
HWY_INLINE Vec SplatWord(const void* from) {
  float word = 0;
  hwy::CopyBytes<sizeof(word)>(static_cast<const char*>(from), &word);
  return Splat(word);
}

HWY_INLINE void PrefetchToL2(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class T>
HWY_INLINE T* OffsetIfNotNull(T* maybe_null, int64_t offset) {
  return maybe_null != nullptr ? maybe_null + offset : nullptr;
}

// Loads and stores all lanes of a vector.
struct FullLanes {
  static HWY_INLINE Vec Load(const float* from) { return hn::LoadU(FloatTag(), from); }
  static HWY_INLINE void Store(Vec v, float* to) { hn::StoreU(v, FloatTag(), to); }
  static HWY_INLINE Vec Load(const Bf16* from) {
    return hn::PromoteTo(FloatTag(), hn::LoadU(Bf16Tag(), from));
  }
  static HWY_INLINE void Store(Vec v, Bf16* to) {
    hn::StoreU(hn::DemoteTo(Bf16Tag(), v), Bf16Tag(), to);
  }
};

// Loads and stores the first `count` lanes; the others load as zero.
struct PartialLanes {
  size_t count;
  HWY_INLINE Vec Load(const float* from) const { return hn::LoadN(FloatTag(), from, count); }
  HWY_INLINE void Store(Vec v, float* to) const { hn::StoreN(v, FloatTag(), to, count); }
  HWY_INLINE Vec Load(const Bf16* from) const {
    return hn::PromoteTo(FloatTag(), hn::LoadN(Bf16Tag(), from, count));
  }
  HWY_INLINE void Store(Vec v, Bf16* to) const {
    hn::StoreN(hn::DemoteTo(Bf16Tag(), v), Bf16Tag(), to, count);
  }
};

// Calls body(index, access) for each vector of [begin, end).
template <class Body>
HWY_INLINE void ForEachVector(int64_t begin, int64_t end, const Body& body) {
  int64_t i = begin;
  for (; i + kLanes <= end; i += kLanes) body(i, FullLanes());
  if (HWY_UNLIKELY(i < end)) body(i, PartialLanes{static_cast<size_t>(end - i)});
}

// Returns e^(factor x) to the precision of T, at half the cost of Highway's Exp. The result is
// clamped to [2^-60, 2^60], so that no denormal, which is slow, reaches a matrix product.
template <class T>
HWY_INLINE Vec Exp(Vec x, float factor) {
  const hn::RebindToSigned<FloatTag> int_tag;
  const Vec power =
      hn::Clamp(x * Splat(factor * std::numbers::log2e_v<float>), Splat(-60), Splat(60));
  const Vec rounded = power + Splat(kRoundingBias);
  const Vec fraction = power - (rounded - Splat(kRoundingBias));
  constexpr int kDegree = sizeof(T) == sizeof(float) ? 6 : 3;
  const auto get_taylor_coefficient = [](int n) {
    double coefficient = 1;
    for (int i = 1; i <= n; ++i) coefficient *= std::numbers::ln2 / i;
    return static_cast<float>(coefficient);
  };
  Vec sum = Splat(get_taylor_coefficient(kDegree));
  HWY_UNROLL(8)
  for (int n = kDegree - 1; n >= 0; --n)
    sum = hn::MulAdd(sum, fraction, Splat(get_taylor_coefficient(n)));
  return hn::BitCast(FloatTag(),
                     hn::BitCast(int_tag, sum) + hn::ShiftLeft<23>(hn::BitCast(int_tag, rounded)));
}

template <class T>
HWY_INLINE Vec Sigmoid(Vec x) {
  const Vec denominator = Splat(1) + Exp<T>(x, -1);
  return sizeof(T) == sizeof(float) ? Splat(1) / denominator
                                    : hn::ApproximateReciprocal(denominator);
}

template <class T>
HWY_INLINE Vec ComputeSiluDerivative(Vec x) {
  const Vec sigmoid = Sigmoid<T>(x);
  return hn::MulAdd(x * sigmoid, Splat(1) - sigmoid, sigmoid);
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
