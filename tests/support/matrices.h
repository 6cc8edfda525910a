// Operators as dense float64 matrices, written from their definitions.
#pragma once

#include <ATen/ATen.h>

namespace recon {

// Returns the blur matrix of one channel: y[i] = sum over j of kernel[j] x[i + centre - j]. If
// `mirrored`, x has the size of y; otherwise x includes every pixel that the sum reads.
inline at::Tensor MakeBlurMatrix(const at::Tensor& kernel, int64_t height, int64_t width,
                                 bool mirrored) {
  const int64_t kh = kernel.size(0), kw = kernel.size(1);
  const auto get_source_index = [&](int64_t i, int64_t j, int64_t size, int64_t taps) {
    if (!mirrored) return i + taps - 1 - j;
    int64_t index = i + taps / 2 - j;
    while (size > 1 && (index < 0 || index >= size))
      index = index < 0 ? -index : 2 * (size - 1) - index;
    return size == 1 ? 0 : index;
  };
  const at::Tensor matrix = at::zeros(
      {height, width, mirrored ? height : height + kh - 1, mirrored ? width : width + kw - 1},
      at::kDouble);
  auto out = matrix.accessor<double, 4>();
  const auto weights = kernel.accessor<float, 2>();
  for (int64_t i = 0; i < height * width; ++i) {
    for (int64_t j = 0; j < kh * kw; ++j) {
      const int64_t y = i / width, x = i % width, dy = j / kw, dx = j % kw;
      out[y][x][get_source_index(y, dy, height, kh)][get_source_index(x, dx, width, kw)] +=
          weights[dy][dx];
    }
  }
  return matrix.view({height * width, -1});
}

// One axis of a downscale: a box, or Keys' cubic with a = -0.5, stretched by the factor.
inline at::Tensor MakeDownscaleMatrix(int64_t size, int64_t factor, bool area) {
  const at::Tensor centres = at::arange(size, at::kDouble).unsqueeze(1) + 0.5;
  const at::Tensor d = ((at::arange(size * factor, at::kDouble) + 0.5) / factor - centres).abs();
  const at::Tensor cubic =
      at::where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2);
  const at::Tensor weights = area ? (d < 0.5).to(at::kDouble) : cubic;
  return weights / weights.sum(1, /*keepdim=*/true);
}

// Returns the block-diagonal matrix that applies `matrix` to each channel of a flattened [3, H, W]
// image.
inline at::Tensor ExpandToThreeChannels(const at::Tensor& matrix) {
  return at::block_diag({matrix, matrix, matrix});
}

inline at::Tensor FlattenToDouble(const at::Tensor& image) {
  return image.to(at::kDouble).flatten();
}

// argmin |y - A x|^2 + rho |x - x0|^2
inline at::Tensor SolveDenseProximal(const at::Tensor& a, const at::Tensor& y, const at::Tensor& x0,
                                     double rho) {
  return at::linalg_solve(a.t().mm(a) + rho * at::eye(a.size(1), at::kDouble),
                          a.t().mv(y) + rho * x0);
}

}  // namespace recon
