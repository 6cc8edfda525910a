// Loops whose condition is a device value, without a host synchronization in each iteration.
#pragma once

#include <ATen/ATen.h>

#include <functional>

#include "server/tensor/iterations.h"

namespace recon::kernels {

// Calls `body` while the fp32 scalar `value` is above `bound`, at most `max_iterations` times.
// `body` must keep its state, including `value`, in tensors that it updates in place, and must not
// read any tensor on the host.
struct ConditionalLoop {
  at::Tensor value;
  double bound = 0;
  int max_iterations = 0;
  std::function<void()> body;
};

// Captures one call of a loop's body, and has the device repeat it. Thread-safe.
class DeviceLoopRunner {
 public:
  virtual ~DeviceLoopRunner() = default;
  // Returns after enqueuing the loop.
  virtual void Run(const ConditionalLoop& loop) const = 0;
};

// Runs `loop` on `runner`. If that is null, the host runs it and yields after each iteration.
inline tensor::Iterations IterateLoop(ConditionalLoop loop, const DeviceLoopRunner* runner) {
  if (runner != nullptr) {
    runner->Run(loop);
    co_return;
  }
  for (int i = 0; i < loop.max_iterations && loop.value.item<double>() > loop.bound; ++i) {
    loop.body();
    co_yield {};
  }
}

}  // namespace recon::kernels
