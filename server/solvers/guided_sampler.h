#pragma once

#include "server/solvers/levels.h"
#include "server/solvers/solver.h"

namespace recon::solvers {

// The paper's algorithms 4 and 5: an ancestral step, minus a guidance term that moves x towards the
// measurement. The result is the last x0.
class GuidedSampler : public Solver {
 public:
  int64_t steps() const final { return chain_.steps(); }

  void Start(const at::Tensor& initial_estimate) final {
    x_ = MakeStartSample(
        initial_estimate, chain_.level(0),
        problem().noise.Normal(0, NoiseGenerator::Purpose::kStart, initial_estimate));
  }

  Input PrepareDenoiserInput(int64_t step) final { return {x_, chain_.level(step)}; }

  void UpdateState(int64_t step, const model::Denoised& denoised,
                   const at::Tensor& pullback) final {
    const at::Tensor z = problem().noise.Normal(step, NoiseGenerator::Purpose::kStep, x_);
    x_ = chain_.Step(step, x_, denoised, z) - Guidance(step, x_, denoised, pullback);
    x0_ = denoised.x0;
  }

  std::vector<at::Tensor*> GetStateTensors() final { return {&x_}; }
  at::Tensor Estimate() const final { return x0_; }

 protected:
  GuidedSampler(const Problem& problem, std::optional<double>& t0, OptionResolver& resolver)
      : Solver(problem), chain_(problem, t0, resolver, /*default_t0=*/1) {}

  virtual at::Tensor Guidance(int64_t step, const at::Tensor& x, const model::Denoised& denoised,
                              const at::Tensor& pullback) const = 0;

  // A x - y
  at::Tensor ComputeResidual(const at::Tensor& x) const {
    return problem().op->Apply(x) - problem().y;
  }
  const AncestralChain& chain() const { return chain_; }

 private:
  AncestralChain chain_;
  at::Tensor x_, x0_;
};

}  // namespace recon::solvers
