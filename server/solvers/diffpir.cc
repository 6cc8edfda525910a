// DiffPIR (Zhu et al. 2023): each step solves the data subproblem at x0, and adds noise again.
//   x0^ = argmin |y - A x|^2 + rho |x - x0|^2,  rho = lambda sigma^2 / s_t^2
//   e   = (x_t - sqrt(ab) x0^) / sqrt(1 - ab)
//   x'  = sqrt(ab') x0^ + sqrt(1 - ab') (sqrt(1 - zeta) e + sqrt(zeta) z)
// As in the paper, sigma is on the 0..1 scale here.
#include <algorithm>
#include <cmath>

#include "server/solvers/levels.h"
#include "server/solvers/solver.h"

namespace recon::solvers {
namespace {

constexpr double kMinSigma = 0.001;

class Diffpir final : public Solver {
 public:
  Diffpir(const Problem& problem, DiffpirOptions& options, OptionResolver& resolver)
      : Solver(problem) {
    const double start_time = ResolveStartTime(problem, options.t0, resolver, /*default_t0=*/1);
    levels_ = MakeQuadraticLevels(start_time, resolver.ResolveSteps({10, 20, 100}));
    lambda_ = resolver.Resolve("prior_weight", options.prior_weight, 7, {1e-3, 1e3});
    zeta_ = resolver.Resolve("zeta", options.zeta, 1, {0, 1});
  }

  int64_t steps() const override { return std::ssize(levels_); }

  void Start(const at::Tensor& initial_estimate) override {
    x_ = MakeStartSample(
        initial_estimate, levels_[0],
        problem().noise.Normal(0, NoiseGenerator::Purpose::kStart, initial_estimate));
  }

  Input PrepareDenoiserInput(int64_t step) override { return {x_, levels_[step]}; }

  void UpdateState(int64_t /*step*/, const model::Denoised& denoised,
                   const at::Tensor& /*pullback*/) override {
    x0_ = denoised.x0;
  }

  std::optional<ProximalRequest> RequestSolveAfter(int64_t step) override {
    const double ratio = std::max(problem().sigma / 2, kMinSigma) / levels_[step].sigma();
    return ProximalRequest{{.x0 = x0_, .rho = lambda_ * ratio * ratio},
                           std::bind_front(&Diffpir::AddNextNoise, this, step)};
  }

  std::vector<at::Tensor*> GetStateTensors() override { return {&x_}; }
  at::Tensor Estimate() const override { return x0_; }

 private:
  void AddNextNoise(int64_t step, const at::Tensor& solution) {
    x0_ = solution;
    if (step + 1 == steps()) return;
    const at::Tensor e = at::sub(x_, x0_, levels_[step].signal()) / levels_[step].noise();
    const at::Tensor z = problem().noise.Normal(step, NoiseGenerator::Purpose::kStep, x_);
    x_ = AddNoise(x0_, levels_[step + 1], std::sqrt(1 - zeta_) * e + std::sqrt(zeta_) * z);
  }

  std::vector<model::NoiseLevel> levels_;
  double lambda_, zeta_;
  at::Tensor x_, x0_;
};

}  // namespace

std::unique_ptr<Solver> MakeSolver(const Problem& problem, DiffpirOptions& options,
                                   OptionResolver& resolver) {
  return std::make_unique<Diffpir>(problem, options, resolver);
}

}  // namespace recon::solvers
