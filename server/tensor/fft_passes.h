// The interface between SimdFft, which uses ATen, and its vector code, which Highway compiles once
// per instruction set.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace recon::tensor {

// The grid's sides must be multiples of these, with no prime factor above 5.
inline constexpr int64_t kFftHeightMultiple = 16;
inline constexpr int64_t kFftWidthMultiple = 8;

// The stages of a decimation-in-frequency transform.
struct FftPlan {
  struct Stage {
    int radix = 0;
    int64_t stride = 0;                         // Between the inputs of a butterfly.
    std::vector<std::complex<float>> twiddles;  // [stride, radix]
  };

  explicit FftPlan(int64_t length);

  int64_t size;
  std::vector<Stage> stages;
};

// The arguments of one pass over one channel.
struct FftPass {
  struct Plane {
    float* data = nullptr;
    int64_t height = 0;
    int64_t width = 0;
    int64_t row_stride = 0;
  };

  const FftPlan* column_plan = nullptr;
  const FftPlan* row_plan = nullptr;
  const std::complex<float>* row_weights = nullptr;
  float* grid = nullptr;  // The complex values between the passes, aligned to a cache line.
  Plane plane;            // The input of the first pass, or the output of the last.
  const float* spectrum = nullptr;
  bool is_spectrum_complex = false;
};

// Each routine processes `lane_count` columns from `x`, or rows from `y`. `scratch` is aligned, and
// holds `lane_count` complex columns.
struct FftRoutines {
  int64_t lane_count;
  void (*transform_columns)(const FftPass& pass, int64_t x, float* scratch);
  // If the spectrum is null, it only transforms the rows, and leaves a spectrum in the grid.
  void (*filter_rows)(const FftPass& pass, int64_t y);
  void (*invert_columns)(const FftPass& pass, int64_t x, float* scratch);
};

// Returns the routines for the processor's best instruction set.
const FftRoutines& GetFftRoutines();

}  // namespace recon::tensor
