#pragma once

#include <array>
#include <cstdint>

namespace recon::kernels {

// The operand type of the network's matrix products. Norms and sums over pixels always use at least
// fp32.
enum class Precision : std::uint8_t {
  kFp32,
  kInt16,  // Each row and column has its own scale. Feature maps stay in fp32.
  kBf16,   // Feature maps are bf16 too.
};

inline constexpr std::array kPrecisions = {Precision::kFp32, Precision::kInt16, Precision::kBf16};

inline const char* GetPrecisionName(Precision precision) {
  return std::array{"fp32", "int16", "bf16"}.at(static_cast<size_t>(precision));
}

}  // namespace recon::kernels
