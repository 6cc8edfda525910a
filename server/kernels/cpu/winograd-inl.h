// Winograd F(4x4, 3x3) (Lavin and Gray 2016), at the points 0, 1, -1, 2, -2 and infinity: a
// quarter of the multiplications of a direct convolution.
#if defined(RECON_KERNELS_CPU_WINOGRAD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_WINOGRAD_INL_H_
#undef RECON_KERNELS_CPU_WINOGRAD_INL_H_
#else
#define RECON_KERNELS_CPU_WINOGRAD_INL_H_
#endif

#include <algorithm>

#include "hwy/highway.h"
#include "server/kernels/cpu/gemm-inl.h"
#include "server/kernels/cpu/rows-inl.h"
#include "server/kernels/cpu/simd.h"
#include "server/kernels/cpu/workspace.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

struct SixVectors {
  Vec v[6];
};

// B^T d
HWY_INLINE SixVectors TransformInput1d(Vec d0, Vec d1, Vec d2, Vec d3, Vec d4, Vec d5) {
  const Vec two = Splat(2), four = Splat(4);
  const Vec even1 = hn::NegMulAdd(four, d2, d4), odd1 = hn::NegMulAdd(four, d1, d3);
  const Vec even2 = d4 - d2, odd2 = d3 - d1;
  return {{hn::MulAdd(four, d0 - d2, even2), even1 + odd1, even1 - odd1,
           hn::MulAdd(two, odd2, even2), hn::NegMulAdd(two, odd2, even2),
           hn::NegMulAdd(four, odd2, d5 - d3)}};
}

// Computes A^T m and writes its four elements `stride` apart.
HWY_INLINE void TransformOutput1d(const float* m, int64_t m_stride, float* out, int64_t stride) {
  const auto load = [&](int64_t i) HWY_ATTR { return FullLanes::Load(m + i * m_stride); };
  const Vec even1 = load(1) + load(2), odd1 = load(1) - load(2);
  const Vec even2 = load(3) + load(4), odd2 = load(3) - load(4);
  const Vec first = load(0) + even1 + even2, last = hn::MulAdd(Splat(8), odd2, odd1) + load(5);
  FullLanes::Store(first, out);
  FullLanes::Store(hn::MulAdd(Splat(2), odd2, odd1), out + stride);
  FullLanes::Store(hn::MulAdd(Splat(4), even2, even1), out + 2 * stride);
  FullLanes::Store(last, out + 3 * stride);
}

// One tile's B^T d B, for all channels. The points are written `plane` apart.
HWY_INLINE void TransformInput(const std::array<float*, 6>& rows, int64_t offset, int64_t stride,
                               int64_t channels, float* out, int64_t plane) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    SixVectors row_pass[6];
    HWY_UNROLL(6)
    for (int y = 0; y < 6; ++y) {
      const float* row = rows[y] + offset + c;
      const auto load = [&](int64_t x) HWY_ATTR { return FullLanes::Load(row + x * stride); };
      row_pass[y] = TransformInput1d(load(0), load(1), load(2), load(3), load(4), load(5));
    }
    float* to = out + c;
    HWY_UNROLL(6)
    for (int x = 0; x < 6; ++x) {
      const SixVectors column_pass =
          TransformInput1d(row_pass[0].v[x], row_pass[1].v[x], row_pass[2].v[x], row_pass[3].v[x],
                           row_pass[4].v[x], row_pass[5].v[x]);
      HWY_UNROLL(6)
      for (int y = 0; y < 6; ++y) FullLanes::Store(column_pass.v[y], to + (6 * y + x) * plane);
    }
  }
}

// Computes one tile's A^T m A. Output rows are `pitch` apart, with kPanelWidth channels per pixel.
HWY_INLINE void TransformOutput(const float* points, int64_t plane, int64_t channels, float* out,
                                int64_t pitch) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    HWY_ALIGN float column_pass[4][6 * kLanes];
    HWY_UNROLL(6)
    for (int x = 0; x < 6; ++x) {
      TransformOutput1d(points + x * plane + c, 6 * plane, &column_pass[0][x * kLanes], 6 * kLanes);
    }
    HWY_UNROLL(4)
    for (int y = 0; y < 4; ++y) {
      TransformOutput1d(column_pass[y], kLanes, out + y * pitch + c, kPanelWidth);
    }
  }
}

template <class P>
void ConvolveWinograd(const Source& source, const void* weights, bool is_upsampled,
                      const Sink& sink, const Task& task) {
  const Rect& block = task.block;
  const int64_t tiles_y = CeilDiv(block.height, kWinogradTile);
  const int64_t tiles_x = CeilDiv(block.width, kWinogradTile), tile_count = tiles_y * tiles_x;
  const int64_t depth = ComputePaddedDepth<P>(source.channels()),
                stride = ComputePaddedStride<float>(depth);
  const int64_t in_stride = ComputeRowStride<P>(depth),
                in_plane = ComputePaddedStride<P>(tile_count * in_stride);
  const int64_t out_plane = ComputePaddedStride<float>(tile_count * kPanelWidth);
  const int64_t in_width = kWinogradTile * tiles_x + 2;
  const int64_t out_pitch = ComputePaddedStride<float>(kWinogradTile * tiles_x * kPanelWidth);

  PendingTransfers no_transfers;
  Scratch scratch;
  P* inputs = scratch.Allocate<P>(kWinogradPoints * in_plane);
  auto* points = scratch.Allocate<float>(kWinogradPoints * stride);
  auto* products = scratch.Allocate<float>(kWinogradPoints * out_plane);
  auto* out_rows = scratch.Allocate<float>(kWinogradTile * out_pitch);
  std::array<float*, 6> rows{};
  for (float*& row : rows) row = scratch.Allocate<float>(in_width * stride);

  for (int64_t ty = 0; ty < tiles_y; ++ty) {
    // A row of tiles shares its first two rows of pixels with the one above.
    std::rotate(rows.begin(), rows.begin() + kWinogradTile, rows.end());
    for (int64_t y = ty == 0 ? 0 : 2; y < 6; ++y) {
      LoadRow<float>(source, {block.y + kWinogradTile * ty + y - 1, block.x - 1, in_width}, rows[y],
                     RoundUp(depth, kLanes), stride, RunTransfer);
    }
    for (int64_t tx = 0; tx < tiles_x; ++tx) {
      P* to = inputs + (ty * tiles_x + tx) * in_stride;
      if constexpr (std::is_same_v<P, float>) {
        TransformInput(rows, kWinogradTile * tx * stride, stride, depth, to, in_plane);
      } else {
        TransformInput(rows, kWinogradTile * tx * stride, stride, depth, points, stride);
        Gemm<P>::PackLeft({points, kWinogradPoints, depth, stride}, to, in_plane);
      }
    }
  }

  for (int64_t first = task.begin; first < task.end; first += kPanelWidth) {
    const int64_t last = std::min(first + kPanelWidth, task.end);
    for (int64_t p = 0; p < kWinogradPoints; ++p) {
      // Duplicating pixels or summing pairs of them multiplies by 1 + z, which is zero at z = -1.
      if (is_upsampled && (p / 6 == 2 || p % 6 == 2)) {
        if (first == task.begin) std::fill_n(products + p * out_plane, out_plane, 0.0F);
        continue;
      }
      const P* panel = static_cast<const P*>(weights) +
                       (first / kPanelWidth * kWinogradPoints + p) * ComputePanelSize<P>(depth);
      const P* plane = inputs + p * in_plane;
      Gemm<P>::Multiply({&plane, depth, tile_count, in_stride},
                        {panel, last - first, panel + ComputePanelSize<P>(depth)},
                        {products + p * out_plane}, no_transfers);
    }
    for (int64_t ty = 0; ty < tiles_y; ++ty) {
      for (int64_t tx = 0; tx < tiles_x; ++tx) {
        TransformOutput(products + (ty * tiles_x + tx) * kPanelWidth, out_plane, last - first,
                        out_rows + kWinogradTile * tx * kPanelWidth, out_pitch);
      }
      const int64_t top = kWinogradTile * ty;
      for (int64_t y = top; y < std::min(top + kWinogradTile, block.height); ++y) {
        StoreRow<float>(sink, {block.y + y, block.x, block.width}, first, last,
                        out_rows + (y - top) * out_pitch, kPanelWidth, task.sums, RunTransfer);
      }
    }
  }
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
