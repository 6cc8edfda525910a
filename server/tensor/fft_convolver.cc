#include "server/tensor/fft_convolver.h"

#include <array>

#include "server/tensor/image_ops.h"

namespace recon::tensor {
int64_t RoundUpToFastFftSize(int64_t size, int64_t unit) {
  for (size = RoundUp(size, unit);; size += unit) {
    int64_t rest = size;
    for (const int64_t prime : {2, 3, 5}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return size;
  }
}

FftConvolver::FftConvolver(const Rect& min_size, at::Device device)
    : height_(RoundUpToFastFftSize(min_size.height, kFftHeightMultiple)),
      width_(RoundUpToFastFftSize(min_size.width, kFftWidthMultiple)) {
  if (device.is_cpu()) cpu_fft_.emplace(height_, width_);
}

at::Tensor FftConvolver::ComputeSpectrum(const at::Tensor& kernel) const {
  if (cpu_fft_) return cpu_fft_->ComputeSpectrum(kernel);
  return at::fft_rfft2(kernel, {{height_, width_}}).contiguous();
}

at::Tensor FftConvolver::Filter(const at::Tensor& image, const at::Tensor& spectrum,
                                const Rect& size) const {
  if (cpu_fft_) return cpu_fft_->Filter(image, spectrum, size);
  const std::array grid = {height_, width_};
  return Crop(at::fft_irfft2(at::fft_rfft2(image, grid).mul_(spectrum), grid),
              {0, 0, size.height, size.width});
}

}  // namespace recon::tensor
