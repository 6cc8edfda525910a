#include "server/estimation/strong_edges.h"

#include <vector>

namespace recon::estimation {

// One pass, which the compiler vectorizes, replaces ten passes of ATen.
at::Tensor AddStrongEdges(const at::Tensor& data, const at::Tensor& x, float min_square,
                          float beta) {
  const int64_t height = x.size(1);
  const int64_t width = x.size(2);
  at::Tensor sum = at::empty_like(x);
  // The terms of the pixels above and to the left.
  std::vector<float> above(width);
  std::vector<float> left(width);
  for (int64_t y = 0; y < height; ++y) {
    const float* row = x.const_data_ptr<float>() + y * width;
    const float* next_row = y + 1 < height ? row + width : row;
    const float* data_row = data.const_data_ptr<float>() + y * width;
    float* sum_row = sum.data_ptr<float>() + y * width;
#pragma omp simd
    for (int64_t i = 0; i < width - 1; ++i) {
      const float down = next_row[i] - row[i];
      const float across = row[i + 1] - row[i];
      const float gain = down * down + across * across >= min_square ? beta : 0;
      sum_row[i] = data_row[i] + above[i] - gain * (down + across);
      above[i] = gain * down;
      left[i + 1] = gain * across;
    }
    sum_row[width - 1] = data_row[width - 1];
#pragma omp simd
    for (int64_t i = 1; i < width; ++i) sum_row[i] += left[i];
  }
  return sum;
}

}  // namespace recon::estimation
