// Masked SDEdit combined with DPS, for holes. It starts from the initial estimate at moderate
// noise. With v = x_t / sqrt(ab), J = dD/dv and M the known mask, each deterministic (DDIM) step
// is:
//   x0 = D(v, s)
//   x0 = x0 + guidance (1 + s^2) J^T M (y - x0) in the hole, and y outside it
//   v  = x0 + (s' / s) (v - x0)
#include <algorithm>

#include "server/solvers/levels.h"
#include "server/solvers/solver.h"

namespace recon::solvers {
namespace {

class GuidedFill final : public Solver {
 public:
  GuidedFill(const Problem& problem, GuidedFillOptions& options, OptionResolver& resolver)
      : Solver(problem) {
    if (!problem.op->is_mask()) {
      resolver.Reject(
          "requires a mask, but the degradation is not a mask; admm supports every degradation");
    }
    const double end = resolver.Resolve("sigma_end", options.sigma_end, 0.015, {0.01, 100});
    const double default_start = std::max(problem.prior.is_compact ? 0.06 : 0.12, end);
    const double start =
        resolver.Resolve("sigma_start", options.sigma_start, default_start, {end, 200});
    levels_ = MakeGeometricLevels(start, end, resolver.ResolveSteps({3, 6, 10}));
    guidance_ = resolver.Resolve("guidance", options.guidance, 3, {0, 100});
  }

  int64_t steps() const override { return std::ssize(levels_); }
  bool RequiresPullback() const override { return guidance_ > 0; }

  void Start(const at::Tensor& initial_estimate) override {
    const at::Tensor z =
        problem().noise.Normal(0, NoiseGenerator::Purpose::kStart, initial_estimate);
    v_ = at::add(initial_estimate, z, levels_[0].sigma());
  }

  Input PrepareDenoiserInput(int64_t step) override {
    return {v_ * levels_[step].signal(), levels_[step]};
  }

  at::Tensor Cotangent(const model::Denoised& denoised) const override {
    return problem().y - problem().op->Apply(denoised.x0);
  }

  void UpdateState(int64_t step, const model::Denoised& denoised,
                   const at::Tensor& pullback) override {
    const model::NoiseLevel level = levels_[step];
    x0_ = denoised.x0;
    // The pullback is with respect to x_t, and (1 + s^2) sqrt(ab) is 1 / sqrt(ab).
    if (RequiresPullback()) x0_ = at::add(x0_, pullback, guidance_ / level.signal());
    x0_ = at::lerp(x0_, problem().y, problem().op->known_mask());
    if (step + 1 < steps()) v_ = at::lerp(x0_, v_, levels_[step + 1].sigma() / level.sigma());
  }

  std::vector<at::Tensor*> GetStateTensors() override { return {&v_}; }
  at::Tensor Estimate() const override { return x0_; }

 private:
  std::vector<model::NoiseLevel> levels_;
  double guidance_;
  at::Tensor v_, x0_;
};

}  // namespace

std::unique_ptr<Solver> MakeSolver(const Problem& problem, GuidedFillOptions& options,
                                   OptionResolver& resolver) {
  return std::make_unique<GuidedFill>(problem, options, resolver);
}

}  // namespace recon::solvers
