// Thread pools for decoding, planning, scoring and encoding, which must not run on gRPC's threads
// or on the worker thread.
#pragma once

#include <ATen/Parallel.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdint>

#include "server/serving/thread_pool.h"
#include "server/tensor/parallelism.h"

namespace recon::serving {

// A task that may be long gets a thread of its own, at a lower priority. So it waits for no other
// task, and the operating system shares the cores among them. AdmissionController bounds the number
// of tasks.
class RequestThreadPools {
 public:
  // Blocks until all pools are idle. No other thread may submit tasks meanwhile.
  void WaitUntilIdle() {
    // The tasks of each pool submit tasks to the other.
    while (short_tasks_.WaitUntilIdle() || long_tasks_.WaitUntilIdle()) continue;
  }

  ThreadPool& short_tasks() { return short_tasks_; }
  ThreadPool& long_tasks() { return long_tasks_; }
  // Returns the pool for a task whose time is proportional to its memory use of `bytes`.
  ThreadPool& SelectPool(int64_t bytes) {
    return bytes > kMaxShortTaskBytes ? long_tasks_ : short_tasks_;
  }

  // The number of tasks that one job may run at a time.
  size_t job_parallelism() const { return job_parallelism_; }

 private:
  static constexpr int64_t kMaxShortTaskBytes = 24 << 20;  // About half a megapixel.
  // Linux then gives the thread a third of the weight of the worker's threads.
  static constexpr int kLongTaskNiceIncrement = 5;

  static void InitializeLongTaskThread() {
    tensor::DisableIntraOpParallelism();
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + kLongTaskNiceIncrement);
  }

  const size_t job_parallelism_ = std::clamp(at::get_num_threads() / 2, 2, 16);
  ThreadPool short_tasks_{2 * job_parallelism_, tensor::DisableIntraOpParallelism};
  ThreadPool long_tasks_{ThreadPool::kUnbounded, InitializeLongTaskThread};
};

}  // namespace recon::serving
