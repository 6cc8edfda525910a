#pragma once

#include <ATen/ATen.h>

#include <optional>

#include "common/rect.h"
#include "server/tensor/simd_fft.h"

namespace recon::tensor {

// Returns the smallest multiple of `unit` that is at least `size` and has no prime factor above 5.
int64_t RoundUpToFastFftSize(int64_t size, int64_t unit);

// Convolution on a periodic grid that is at least as large as the images, which are padded with
// zeros. The sign of what wraps around is unspecified. Immutable and thread-safe.
class FftConvolver {
 public:
  FftConvolver(const Rect& min_size, at::Device device);

  // Returns the spectrum of `kernel`. Any pointwise function of it that commutes with conjugation
  // is also a valid spectrum for Filter.
  at::Tensor ComputeSpectrum(const at::Tensor& kernel) const;
  // Filters `image` by `spectrum` and returns the top-left `size` region of the result.
  at::Tensor Filter(const at::Tensor& image, const at::Tensor& spectrum, const Rect& size) const;

 private:
  int64_t height_;
  int64_t width_;
  std::optional<SimdFft> cpu_fft_;
};

// Returns the real spectrum |spectrum|^2.
inline at::Tensor ComputePower(const at::Tensor& spectrum) {
  return at::real(spectrum * spectrum.conj()).contiguous();
}

}  // namespace recon::tensor
