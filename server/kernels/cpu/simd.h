// The interface between task planning, which uses ATen, and the SIMD code, which Highway compiles
// once per instruction set. Each routine runs one task on the calling thread, through raw pointers.
// The element type of `void*` data depends on the precision of the SimdRoutines table.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "common/rect.h"
#include "server/kernels/precision.h"
#include "server/kernels/resample.h"

namespace recon::kernels::cpu {

// Products are computed, and weights packed, this many output channels at a time. One such group of
// packed columns is called a panel.
inline constexpr int64_t kPanelWidth = 64;
// Winograd F(4x4, 3x3) turns 6x6 inputs into 4x4 outputs with 36 matrix products.
inline constexpr int64_t kWinogradTile = 4;
inline constexpr int64_t kWinogradPoints = 36;

// Up to two channels-last feature maps, read as their concatenation:
// gain * resample(silu(x * scale + shift)), and zero outside the image bounds.
struct Source {
  struct Part {
    const void* data = nullptr;
    int64_t channels = 0;
  };
  std::array<Part, 2> parts;
  int64_t height = 0;  // Before resampling.
  int64_t width = 0;
  const float* scale = nullptr;  // Null: no scale, shift or SiLU.
  const float* shift = nullptr;
  bool silu = false;
  Resample resample = Resample::kNone;
  float gain = 1;  // Valid only if `scale` is null.

  int64_t channels() const { return parts[0].channels + parts[1].channels; }
  int64_t GetResampledSize(int64_t size) const { return ComputeResampledSide(resample, size); }
};

// Up to two channels-last feature maps, written as their concatenation.
// Forward: a result r is stored as v = r + bias + addend, and v and v^2 are summed per channel.
// Backward into a norm with input x: r is stored as v = r * silu'(x * scale + shift), and v and v x
// are summed per channel.
struct Sink {
  struct Part {
    void* data = nullptr;
    int64_t channels = 0;
    const void* addend = nullptr;  // May alias `data`.
    const void* norm_input = nullptr;
  };
  std::array<Part, 2> parts;
  int64_t height = 0;
  int64_t width = 0;
  const float* bias = nullptr;
  const float* scale = nullptr;  // Null: the norm had no SiLU.
  const float* shift = nullptr;
  bool computes_sums = false;

  int64_t channels() const { return parts[0].channels + parts[1].channels; }
};

// A unit of work of a convolution: the positions in `block` and the output channels [begin, end).
struct Task {
  Rect block;
  int64_t begin = 0;  // A multiple of kPanelWidth.
  int64_t end = 0;
  float* sums = nullptr;  // [2, channels] accumulators, or null if the sink needs no sums.
};

// A general convolution, possibly strided or transposed. For each position i and phase p,
//   out[out_step * i + p] = sum over taps d of weight[p, d] in[in_step * i + d].
struct Stencil {
  struct Offset {
    int64_t y = 0;
    int64_t x = 0;
    friend auto operator<=>(const Offset&, const Offset&) = default;
  };
  struct Phase {
    Offset offset;
    std::vector<Offset> taps;
    const void* weights = nullptr;  // Packed [taps * depth, Cout].
  };
  int64_t in_step = 1;
  int64_t out_step = 1;
  int64_t padding_before = 0;  // All taps lie in [-padding_before, padding_after] on both axes.
  int64_t padding_after = 0;
  std::vector<Phase> phases;
};

// A view of a row-major matrix.
struct Matrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;

  const float* GetRow(int64_t i) const { return data + i * row_stride; }
};

// total = a * gradient + b * x + c (+ total, if `accumulate`), with per-channel coefficients.
struct NormBackwardTask {
  const void* gradient = nullptr;
  const void* x = nullptr;
  void* total = nullptr;
  bool accumulate = false;
  std::array<const float*, 3> coefficients{};
  int64_t channels = 0;
  int64_t begin = 0;  // Pixel range.
  int64_t end = 0;
};

// The queries [begin, end) of one window and head.
struct AttentionTask {
  std::array<const void*, 3> qkv{};
  int64_t width = 0;  // Feature map width.
  int64_t channels = 0;
  Rect window;
  int64_t first_channel = 0;
  int64_t head_channels = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// The routines for one instruction set and precision.
struct SimdRoutines {
  const char* target;
  // A packed matrix has its rows padded to a multiple of this.
  int64_t depth_multiple;

  // `pack` writes up to kPanelWidth columns into a buffer of panel_bytes(rows) bytes.
  int64_t (*panel_bytes)(int64_t rows);
  void (*pack)(const Matrix& matrix, void* panel);
  // Transfers `source` to `sink` without a convolution.
  void (*copy)(const Source& source, const Sink& sink, const Task& task);
  void (*direct)(const Source& source, const Stencil& stencil, const Sink& sink, const Task& task);
  // `weights` is [panel][point] packed [Cin, kPanelWidth]. With `is_upsampled`, the input is
  // constant on 2x2 blocks or the output will be summed over them, and 11 of the 36 products are
  // skipped. Null for bf16, whose precision is too low for Winograd.
  void (*winograd)(const Source& source, const void* weights, bool is_upsampled, const Sink& sink,
                   const Task& task);
  void (*norm_backward)(const NormBackwardTask& task);
  void (*attend)(const AttentionTask& task, void* out);
  // Writes the gradients of the task's queries, and their contribution to the k and v gradients of
  // the entire window.
  void (*attend_backward)(const AttentionTask& task, const void* gradient,
                          const std::array<void*, 3>& out);
};

// Returns the routines for `precision` and the best instruction set that Highway currently allows.
const SimdRoutines& GetSimdRoutines(Precision precision);

// Whether this process can multiply bf16 on Intel's matrix unit.
bool HasAmx();

}  // namespace recon::kernels::cpu
