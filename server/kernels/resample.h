#pragma once

#include <cstdint>

namespace recon::kernels {

// A change of resolution by a factor of two.
enum class Resample : std::uint8_t {
  kNone,
  kUp,    // Nearest neighbour.
  kDown,  // The mean of each 2x2 block.
};

template <class Integer>
constexpr Integer ComputeResampledSide(Resample resample, Integer side) {
  if (resample == Resample::kNone) return side;
  return resample == Resample::kUp ? 2 * side : side / 2;
}

// Returns the adjoint of `resample`, up to a constant factor.
constexpr Resample GetAdjointResample(Resample resample) {
  if (resample == Resample::kNone) return resample;
  return resample == Resample::kUp ? Resample::kDown : Resample::kUp;
}

}  // namespace recon::kernels
