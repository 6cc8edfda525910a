// The operator for denoising: A x = x.
#pragma once

#include "server/operators/operator.h"

namespace recon::operators {

class Identity : public Operator {
 public:
  Kind kind() const override { return Kind::kIdentity; }
  at::Tensor Apply(const at::Tensor& x) const override { return x.clone(); }
  at::Tensor Adjoint(const at::Tensor& y) const override { return y.clone(); }
  tensor::Iterations IterateProximal(ProximalProblem problem, at::Tensor& x) const override {
    x = at::lerp(problem.x0, problem.y, 1 / (1 + problem.rho));
    co_return;
  }
  at::Tensor ComputeInitialEstimate(const at::Tensor& y) const override { return y; }
};

}  // namespace recon::operators
