#include "server/model/windows.h"

#include <cmath>
#include <vector>

#include "common/rect.h"

namespace recon::model {
namespace {

// Returns the window boundaries along an axis of length `size`. `grid_offset` is in windows, and is
// rounded to whole pixels of the smallest feature map.
std::vector<int64_t> ComputeWindowBoundaries(PriorShape prior, int64_t size, double grid_offset) {
  std::vector<int64_t> boundaries = {0};
  if (size > prior.sample_size) {
    const int64_t offset_count = prior.sample_size / prior.size_multiple;
    const int64_t offset =
        std::llround(grid_offset * static_cast<double>(offset_count)) % offset_count;
    for (int64_t at = offset * prior.size_multiple; at < size; at += prior.sample_size) {
      if (at > 0) boundaries.push_back(at);
    }
  }
  boundaries.push_back(size);
  return boundaries;
}

int64_t ComputeMaxWindowCount(PriorShape prior, int64_t size) {
  return size > prior.sample_size ? CeilDiv(size - prior.size_multiple, prior.sample_size) + 1 : 1;
}

}  // namespace

at::Tensor MakeAttentionWindows(PriorShape prior, int64_t height, int64_t width,
                                std::span<const int64_t> phases) {
  const int64_t count = ComputeMaxWindowCount(prior, height) * ComputeMaxWindowCount(prior, width);
  std::vector<int64_t> table;
  for (const int64_t phase : phases) {
    // The R2 low-discrepancy sequence (Roberts 2018) keeps consecutive offsets far apart.
    const std::vector<int64_t> ys =
        ComputeWindowBoundaries(prior, height, 0.7548776662 * static_cast<double>(phase));
    const std::vector<int64_t> xs =
        ComputeWindowBoundaries(prior, width, 0.5698402910 * static_cast<double>(phase));
    for (size_t y = 0; y + 1 < ys.size(); ++y) {
      for (size_t x = 0; x + 1 < xs.size(); ++x) {
        table.insert(table.end(), {ys[y], xs[x], ys[y + 1] - ys[y], xs[x + 1] - xs[x]});
      }
    }
    while (std::ssize(table) % (4 * count) != 0) table.insert(table.end(), {height, 0, 0, 0});
  }
  return at::tensor(table, at::kInt).view({-1, count, 4});
}

}  // namespace recon::model
