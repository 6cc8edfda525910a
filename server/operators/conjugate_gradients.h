#pragma once

#include <ATen/ATen.h>

#include <functional>

#include "server/kernels/device_loop.h"
#include "server/tensor/iterations.h"

namespace recon::operators {

using LinearMap = std::function<at::Tensor(const at::Tensor&)>;

// Both maps are symmetric and positive definite, and read no tensor on the host.
struct LinearSystem {
  LinearMap apply;
  LinearMap precondition = [](const at::Tensor& r) { return r; };
  double tolerance = 0;  // Stops once r . precondition(r) <= tolerance.
  int max_iterations = 0;
  const kernels::DeviceLoopRunner* loop_runner = nullptr;  // As in IterateLoop.
};

// Solves apply(x) = b, starting from zero.
tensor::Iterations IterateConjugateGradients(LinearSystem system, at::Tensor b, at::Tensor& x);
at::Tensor SolveConjugateGradients(LinearSystem system, at::Tensor b,
                                   const std::stop_token& stop_token = {});

}  // namespace recon::operators
