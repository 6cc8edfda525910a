#include "server/tensor/simd_fft.h"

#include <ATen/Parallel.h>

#include <numbers>

namespace recon::tensor {
namespace {

// A smaller share of a pass does not pay for waking a thread.
constexpr int64_t kMinValuesPerThread = 4096;

FftPass::Plane ViewAsPlane(const at::Tensor& plane) {
  TORCH_CHECK(plane.size(1) == 1 || plane.stride(1) == 1);
  return {plane.data_ptr<float>(), plane.size(0), plane.size(1), plane.stride(0)};
}

at::Tensor MakeRowsContiguous(const at::Tensor& image) {
  return image.stride(-1) == 1 ? image : image.contiguous();
}

// Calls `routine` for the first `width` columns.
void RunColumnPass(void (*routine)(const FftPass&, int64_t, float*), const FftPass& pass,
                   int64_t width) {
  const int64_t lane_count = GetFftRoutines().lane_count;
  const int64_t strip_size = lane_count * pass.column_plan->size;
  at::parallel_for(0, CeilDiv(width, lane_count), CeilDiv(kMinValuesPerThread, strip_size),
                   [&](int64_t begin, int64_t end) {
                     const at::Tensor scratch = at::empty({2 * strip_size});
                     for (int64_t i = begin; i < end; ++i) {
                       routine(pass, i * lane_count, scratch.data_ptr<float>());
                     }
                   });
}

// Transforms `pass.plane` into the grid, and filters the rows.
void RunForwardPasses(const FftPass& pass) {
  const FftRoutines& routines = GetFftRoutines();
  const int64_t width = pass.row_plan->size;
  TORCH_CHECK(pass.plane.width <= width && pass.plane.height <= 2 * pass.column_plan->size);
  RunColumnPass(routines.transform_columns, pass, width);
  at::parallel_for(0, pass.column_plan->size / routines.lane_count,
                   CeilDiv(kMinValuesPerThread, routines.lane_count * width),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) {
                       routines.filter_rows(pass, i * routines.lane_count);
                     }
                   });
}

}  // namespace

SimdFft::SimdFft(int64_t height, int64_t width) : column_plan_(height / 2), row_plan_(width) {
  for (int64_t y = 0; y < column_plan_.size; ++y) {
    row_weights_.emplace_back(
        std::polar(1.0, std::numbers::pi * static_cast<double>(y) / static_cast<double>(height)));
  }
}

at::Tensor SimdFft::ComputeSpectrum(const at::Tensor& kernel) const {
  const at::Tensor input = MakeRowsContiguous(kernel);
  const at::Tensor grid = at::empty({column_plan_.size * row_plan_.size}, at::kComplexFloat);
  RunForwardPasses({&column_plan_, &row_plan_, row_weights_.data(),
                    static_cast<float*>(grid.data_ptr()), ViewAsPlane(input)});
  return grid;
}

at::Tensor SimdFft::Filter(const at::Tensor& image, const at::Tensor& spectrum,
                           const Rect& size) const {
  const at::Tensor input = MakeRowsContiguous(image);
  const at::Tensor grid = at::empty({column_plan_.size * row_plan_.size}, at::kComplexFloat);
  TORCH_CHECK(spectrum.is_contiguous() && !spectrum.is_conj() && spectrum.numel() == grid.numel());
  const at::Tensor result = at::empty({image.size(0), size.height, size.width});
  FftPass pass{.column_plan = &column_plan_,
               .row_plan = &row_plan_,
               .row_weights = row_weights_.data(),
               .grid = static_cast<float*>(grid.data_ptr()),
               .spectrum = static_cast<const float*>(spectrum.const_data_ptr()),
               .is_spectrum_complex = spectrum.is_complex()};
  for (int64_t c = 0; c < image.size(0); ++c) {
    pass.plane = ViewAsPlane(input[c]);
    RunForwardPasses(pass);
    pass.plane = ViewAsPlane(result[c]);
    RunColumnPass(GetFftRoutines().invert_columns, pass, size.width);
  }
  return result;
}

}  // namespace recon::tensor
