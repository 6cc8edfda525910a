// Attention inside one window and head, whose matrices fit in the cache.
#if defined(RECON_KERNELS_CPU_ATTENTION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_ATTENTION_INL_H_
#undef RECON_KERNELS_CPU_ATTENTION_INL_H_
#else
#define RECON_KERNELS_CPU_ATTENTION_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "hwy/highway.h"
#include "server/kernels/cpu/gemm-inl.h"
#include "server/kernels/cpu/simd.h"
#include "server/kernels/cpu/workspace.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

// The steps shared by attention and its gradient. Returned matrices are valid for the lifetime of
// this object.
template <class T, class P>
class AttentionHead {
 public:
  // A row-major matrix whose rows are padded to a multiple of kPanelWidth.
  struct PaddedMatrix : Matrix {
    float* GetMutableRow(int64_t i) const { return const_cast<float*>(GetRow(i)); }
  };

  explicit AttentionHead(const AttentionTask& task) : task_(task) {}

  float scale() const { return 1 / std::sqrt(static_cast<float>(task_.head_channels)); }

  PaddedMatrix GatherQueries(const void* map) { return Gather(map, task_.begin, task_.end); }
  PaddedMatrix GatherKeys(const void* map) { return Gather(map, 0, task_.window.area()); }

  void Scatter(const PaddedMatrix& from, void* map, int64_t begin) const {
    for (int64_t i = 0; i < from.rows; ++i) {
      CopyRow(from.GetRow(i), static_cast<T*>(map) + GetMapOffset(begin + i));
    }
  }

  PaddedMatrix MakeTranspose(const PaddedMatrix& matrix) {
    const PaddedMatrix out = Allocate(matrix.columns, matrix.rows);
    Transpose(matrix, out.GetMutableRow(0), out.row_stride);
    return out;
  }

  PaddedMatrix MultiplyMatrices(const Matrix& a, const Matrix& b) {
    const PaddedMatrix out = Allocate(a.rows, b.columns);
    const int64_t depth = ComputePaddedDepth<P>(a.columns), stride = ComputeRowStride<P>(depth);
    PendingTransfers no_transfers;
    Scratch scratch;
    P* rows = scratch.Allocate<P>(RoundUp(a.rows, Gemm<P>::kRowMultiple) * stride);
    P* panel = scratch.Allocate<P>(ComputePanelSize<P>(depth));
    Gemm<P>::PackLeft(a, rows, stride);
    for (int64_t first = 0; first < b.columns; first += kPanelWidth) {
      const int64_t columns = std::min(kPanelWidth, b.columns - first);
      Gemm<P>::PackRight({b.data + first, b.rows, columns, b.row_stride}, panel);
      Gemm<P>::Multiply({&rows, depth, a.rows, stride}, {panel, columns, panel},
                        {out.GetMutableRow(0) + first, out.row_stride}, no_transfers);
    }
    return out;
  }

  // softmax(q k^T / sqrt(d)), by rows.
  PaddedMatrix ComputeWeights(const PaddedMatrix& q, const PaddedMatrix& k) {
    const PaddedMatrix scores = MultiplyMatrices(q, MakeTranspose(k));
    const int64_t padded_columns = RoundUp(scores.columns, kLanes);
    const float factor = scale();
    for (int64_t i = 0; i < scores.rows; ++i) {
      float* row = scores.GetMutableRow(i);
      std::fill(row + scores.columns, row + padded_columns,
                -std::numeric_limits<float>::infinity());
      Vec max_score = FullLanes::Load(row), sum = Splat(0);
      for (int64_t j = 0; j < padded_columns; j += kLanes) {
        max_score = hn::Max(max_score, FullLanes::Load(row + j));
      }
      max_score = hn::MaxOfLanes(FloatTag(), max_score);
      for (int64_t j = 0; j < padded_columns; j += kLanes) {
        const Vec weight = Exp<T>(FullLanes::Load(row + j) - max_score, factor);
        sum += weight;
        FullLanes::Store(weight, row + j);
      }
      const Vec inverse_sum = Splat(1) / hn::SumOfLanes(FloatTag(), sum);
      for (int64_t j = 0; j < padded_columns; j += kLanes) {
        FullLanes::Store(FullLanes::Load(row + j) * inverse_sum, row + j);
      }
    }
    return scores;
  }

 private:
  PaddedMatrix Allocate(int64_t rows, int64_t columns) {
    const int64_t stride = ComputePaddedStride<float>(RoundUp(columns, kPanelWidth));
    return {{scratch_.Allocate<float>(RoundUp(rows, std::max<int64_t>(4, Gemm<P>::kRowMultiple)) *
                                      stride),
             rows, columns, stride}};
  }

  int64_t GetMapOffset(int64_t position) const {
    const Rect& window = task_.window;
    const int64_t y = window.y + position / window.width, x = window.x + position % window.width;
    return (y * task_.width + x) * task_.channels + task_.first_channel;
  }

  template <class From, class To>
  void CopyRow(const From* from, To* to) const {
    ForEachVector(0, task_.head_channels, [&](int64_t c, auto lanes) HWY_ATTR {
      lanes.Store(lanes.Load(from + c), to + c);
    });
  }

  PaddedMatrix Gather(const void* map, int64_t begin, int64_t end) {
    const PaddedMatrix out = Allocate(end - begin, task_.head_channels);
    for (int64_t i = begin; i < end; ++i) {
      CopyRow(static_cast<const T*>(map) + GetMapOffset(i), out.GetMutableRow(i - begin));
    }
    return out;
  }

  AttentionTask task_;
  Scratch scratch_;
};

template <class T, class P>
void Attend(const AttentionTask& task, void* out) {
  AttentionHead<T, P> head(task);
  const auto [q_map, k_map, v_map] = task.qkv;
  const auto q = head.GatherQueries(q_map), k = head.GatherKeys(k_map);
  const auto v = v_map == k_map ? k : head.GatherKeys(v_map);
  head.Scatter(head.MultiplyMatrices(head.ComputeWeights(q, k), v), out, task.begin);
}

template <class T, class P>
void AttendBackward(const AttentionTask& task, const void* gradient,
                    const std::array<void*, 3>& out) {
  AttentionHead<T, P> head(task);
  const auto [q_map, k_map, v_map] = task.qkv;
  const auto q = head.GatherQueries(q_map), k = head.GatherKeys(k_map),
             d_out = head.GatherQueries(gradient);
  const auto v = v_map == k_map ? k : head.GatherKeys(v_map);
  const auto weights = head.ComputeWeights(q, k);
  const auto d_scores = head.MultiplyMatrices(d_out, head.MakeTranspose(v));
  const Vec scale = Splat(head.scale());
  for (int64_t i = 0; i < weights.rows; ++i) {
    const float* p = weights.GetRow(i);
    float* d = d_scores.GetMutableRow(i);
    Vec mean = Splat(0);
    ForEachVector(0, weights.columns, [&](int64_t j, auto lanes) HWY_ATTR {
      mean = hn::MulAdd(lanes.Load(p + j), lanes.Load(d + j), mean);
    });
    mean = hn::SumOfLanes(FloatTag(), mean);
    ForEachVector(0, weights.columns, [&](int64_t j, auto lanes) HWY_ATTR {
      lanes.Store(scale * lanes.Load(p + j) * (lanes.Load(d + j) - mean), d + j);
    });
  }
  head.Scatter(head.MultiplyMatrices(d_scores, k), out[0], task.begin);
  head.Scatter(head.MultiplyMatrices(head.MakeTranspose(d_scores), q), out[1], 0);
  head.Scatter(head.MultiplyMatrices(head.MakeTranspose(weights), d_out), out[2], 0);
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
