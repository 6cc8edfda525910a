// ScoreALD (after Jalal et al. 2021): after each step, subtract
// A^T (A x_t - y) / (sigma^2 + gamma_t^2). No gradient passes through the network.
#include <algorithm>
#include <cmath>

#include "server/solvers/guided_sampler.h"

namespace recon::solvers {
namespace {

class ScoreAld final : public GuidedSampler {
 public:
  ScoreAld(const Problem& problem, ScoreAldOptions& options, OptionResolver& resolver)
      : GuidedSampler(problem, options.t0, resolver),
        gamma_start_(ResolveGamma(resolver, "gamma_start", options.gamma_start, 1.8)),
        gamma_end_(ResolveGamma(resolver, "gamma_end", options.gamma_end, 0.85)) {}

 private:
  // The step size is stable only below 2 / |A|^2, so gamma is proportional to |A|. `base_gamma` is
  // for a stride of ten levels; a shorter stride applies guidance more often, so it needs a larger
  // gamma.
  double ResolveGamma(OptionResolver& resolver, const char* name, std::optional<double>& field,
                      double base_gamma) const {
    const double norm = problem().op->norm();
    const double stride_factor = std::sqrt(10 / std::clamp(chain().stride(), 1.0, 10.0));
    return resolver.Resolve(name, field, base_gamma * stride_factor * norm, {0.75 * norm, 1000});
  }

  at::Tensor Guidance(int64_t step, const at::Tensor& x, const model::Denoised& /*denoised*/,
                      const at::Tensor& /*pullback*/) const override {
    const double progress =
        static_cast<double>(step) / static_cast<double>(std::max<int64_t>(steps() - 1, 1));
    const double gamma = std::lerp(gamma_start_, gamma_end_, progress), sigma = problem().sigma;
    return problem().op->Adjoint(ComputeResidual(x)) / (sigma * sigma + gamma * gamma);
  }

  double gamma_start_, gamma_end_;
};

}  // namespace

std::unique_ptr<Solver> MakeSolver(const Problem& problem, ScoreAldOptions& options,
                                   OptionResolver& resolver) {
  return std::make_unique<ScoreAld>(problem, options, resolver);
}

}  // namespace recon::solvers
