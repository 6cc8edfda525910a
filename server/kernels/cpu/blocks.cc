#include "server/kernels/cpu/blocks.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <cmath>

#include "server/kernels/cpu/cpu_context.h"
#include "server/kernels/cpu/workspace.h"

namespace recon::kernels::cpu {
namespace {

// Splits [0, size) into `part_count` ranges of nearly equal length, aligned to multiples of `unit`.
struct Axis {
  int64_t size, unit, part_count;

  int64_t unit_count() const { return CeilDiv(size, unit); }
  int64_t GetBoundary(int64_t i) const {
    return std::min(size, i * unit_count() / part_count * unit);
  }
  double mean_length() const {
    return static_cast<double>(unit_count() * unit) / static_cast<double>(part_count);
  }
  double max_length() const {
    return static_cast<double>(CeilDiv(unit_count(), part_count) * unit);
  }
};

struct Split {
  Axis rows, columns, channels;

  int64_t task_count() const { return rows.part_count * columns.part_count * channels.part_count; }

  // Every round of tasks costs the mean task time, except the last, which costs the maximum.
  double EstimateCost(const BlockingParams& blocking, int64_t thread_count) const {
    const auto estimate_task_cost = [&](double (Axis::*length)() const) {
      const double height = (rows.*length)(), width = (columns.*length)();
      return (height * width + blocking.weight_positions) * (channels.*length)() +
             (height + 2) * (width + 2) * blocking.load_channels;
    };
    const int64_t earlier_rounds = (task_count() - 1) / thread_count;
    return static_cast<double>(earlier_rounds) * estimate_task_cost(&Axis::mean_length) +
           estimate_task_cost(&Axis::max_length);
  }
};

Split FindMinCostSplit(int64_t height, int64_t width, int64_t channels,
                       const BlockingParams& blocking, int64_t thread_count) {
  const Split coarsest{{height, blocking.unit_y, CeilDiv(height, blocking.height)},
                       {width, blocking.unit_x, CeilDiv(width, blocking.width)},
                       {channels, kPanelWidth, 1}};
  const int64_t search_range = 1 + std::llround(std::sqrt(thread_count));
  const auto get_max_part_count = [&](const Axis& axis) {
    return std::min(axis.unit_count(), axis.part_count + search_range);
  };
  Split best = coarsest, split = coarsest;
  double min_cost = best.EstimateCost(blocking, thread_count);
  for (int64_t y = coarsest.rows.part_count; y <= get_max_part_count(coarsest.rows); ++y) {
    for (int64_t x = coarsest.columns.part_count; x <= get_max_part_count(coarsest.columns); ++x) {
      for (int64_t c = 1; c <= coarsest.channels.unit_count(); c *= 2) {
        split.rows.part_count = y;
        split.columns.part_count = x;
        split.channels.part_count = c;
        if (const double cost = split.EstimateCost(blocking, thread_count); cost < min_cost) {
          min_cost = cost;
          best = split;
        }
      }
    }
  }
  return best;
}

}  // namespace

std::vector<Task> PlanTasks(int64_t height, int64_t width, int64_t channels,
                            const BlockingParams& blocking, int64_t thread_count) {
  const auto [ys, xs, cs] = FindMinCostSplit(height, width, channels, blocking, thread_count);
  std::vector<Task> tasks;
  for (int64_t y = 0; y < ys.part_count; ++y) {
    for (int64_t x = 0; x < xs.part_count; ++x) {
      const Rect block{ys.GetBoundary(y), xs.GetBoundary(x),
                       ys.GetBoundary(y + 1) - ys.GetBoundary(y),
                       xs.GetBoundary(x + 1) - xs.GetBoundary(x)};
      for (int64_t c = 0; c < cs.part_count; ++c) {
        tasks.push_back({block, cs.GetBoundary(c), cs.GetBoundary(c + 1)});
      }
    }
  }
  // Run the smallest tasks last, so that the threads finish at about the same time.
  std::ranges::stable_sort(tasks, std::greater(),
                           [](const Task& task) { return task.block.area(); });
  return tasks;
}

at::Tensor RunBlocks(int64_t height, int64_t width, int64_t channels, bool computes_sums,
                     const BlockingParams& blocking, absl::FunctionRef<void(const Task&)> run) {
  std::vector<Task> tasks = PlanTasks(height, width, channels, blocking, at::get_num_threads());
  if (!computes_sums) {
    RunTasks(std::ssize(tasks), [&](int64_t i) { run(tasks[i]); });
    return {};
  }
  Scratch scratch;
  const int64_t stride = RoundUp(2 * channels, kPanelWidth);
  auto* sums = scratch.Allocate<float>(std::ssize(tasks) * stride);
  RunTasks(std::ssize(tasks), [&](int64_t i) {
    tasks[i].sums = sums + i * stride;
    std::fill_n(tasks[i].sums, 2 * channels, 0.0F);
    run(tasks[i]);
  });

  const at::Tensor totals = at::zeros({2, channels}, at::kDouble);
  auto* total = totals.data_ptr<double>();
  for (const Task& task : tasks) {
    for (int64_t c = task.begin; c < task.end; ++c) {
      total[c] += task.sums[c];
      total[channels + c] += task.sums[channels + c];
    }
  }
  return totals;
}

}  // namespace recon::kernels::cpu
