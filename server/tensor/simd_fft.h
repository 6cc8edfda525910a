// FFT convolution on the CPU. MKL's FFT uses its generic code on AMD processors, and any general
// FFT also sorts its output, which a convolution does not need.
//
// The convolution is cyclic along x and negacyclic along y. A real negacyclic convolution is a
// complex cyclic one of half the length, of (top half + i bottom half) times a root of i to the
// power y (Crandall and Fagin 1994), so no separate transform for real data is needed.
#pragma once

#include <ATen/ATen.h>

#include <complex>
#include <vector>

#include "common/rect.h"
#include "server/tensor/fft_passes.h"

namespace recon::tensor {

// Immutable and thread-safe. Images are fp32 on the CPU, and are padded with zeros to the grid.
class SimdFft {
 public:
  SimdFft(int64_t height, int64_t width);

  // Returns the complex spectrum of the [H, W] `kernel`, in an unspecified order.
  at::Tensor ComputeSpectrum(const at::Tensor& kernel) const;
  // As FftConvolver::Filter. `spectrum` is complex or real.
  at::Tensor Filter(const at::Tensor& image, const at::Tensor& spectrum, const Rect& size) const;

 private:
  FftPlan column_plan_;
  FftPlan row_plan_;
  std::vector<std::complex<float>> row_weights_;
};

}  // namespace recon::tensor
