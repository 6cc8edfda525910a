// Partitions a convolution into tasks and runs them in parallel.
#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "absl/functional/function_ref.h"
#include "server/kernels/cpu/simd.h"

namespace recon::kernels::cpu {

// The block size constraints and cost model of a convolution algorithm.
struct BlockingParams {
  // The maximum block size in positions, determined by the L2 cache size.
  int64_t height = 0;
  int64_t width = 0;
  // Blocks start at multiples of these.
  int64_t unit_y = 1;
  int64_t unit_x = 1;
  // A task's cost of reading its weights, as an equivalent number of additional positions.
  double weight_positions = 0;
  // A task's cost of loading its input, as an equivalent number of additional channels.
  double load_channels = 0;
};

// Returns the tasks with the lowest estimated run time on `thread_count` threads. They cover each
// position and channel exactly once. Their `sums` pointers are null.
std::vector<Task> PlanTasks(int64_t height, int64_t width, int64_t channels,
                            const BlockingParams& blocking, int64_t thread_count);

// Calls `run` for each planned task. With `computes_sums`, returns the total of their sums as
// float64 [2, channels], which does not depend on which thread ran which task.
at::Tensor RunBlocks(int64_t height, int64_t width, int64_t channels, bool computes_sums,
                     const BlockingParams& blocking, absl::FunctionRef<void(const Task&)> run);

}  // namespace recon::kernels::cpu
