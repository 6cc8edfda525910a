// Diffusion posterior sampling (Chung et al. 2023): after each step, subtract a multiple of g, the
// gradient of |y - A x0|^2 with respect to x_t. The paper's rule is zeta g / |g|. The rule in the
// authors' code is scale times the gradient of the norm itself, not squared.
#include <algorithm>

#include "server/solvers/guided_sampler.h"

namespace recon::solvers {
namespace {

class Dps final : public GuidedSampler {
 public:
  Dps(const Problem& problem, DpsOptions& options, OptionResolver& resolver)
      : GuidedSampler(problem, options.t0, resolver), normalized_(options.zeta.has_value()) {
    const double published_scale = problem.op->is_mask() ? 0.5 : 0.3;
    // The published scale assumes one step per trained level. A longer stride needs a larger scale,
    // limited to avoid overshoot.
    const double scale = std::clamp(published_scale * chain().stride(), published_scale, 2.5);
    step_size_ = resolver.Resolve(normalized_ ? "zeta" : "scale",
                                  normalized_ ? options.zeta : options.scale, scale, {0, 1000});
  }

  bool RequiresPullback() const override { return true; }

  // Its pullback is the gradient of |r|, which has the direction of g.
  at::Tensor Cotangent(const model::Denoised& denoised) const override {
    return problem().op->Adjoint(NormalizeVector(ComputeResidual(denoised.x0)));
  }

 private:
  static at::Tensor NormalizeVector(const at::Tensor& v) { return v / v.norm().clamp_min(1e-20); }

  at::Tensor Guidance(int64_t /*step*/, const at::Tensor& /*x*/,
                      const model::Denoised& /*denoised*/,
                      const at::Tensor& pullback) const override {
    return step_size_ * (normalized_ ? NormalizeVector(pullback) : pullback);
  }

  bool normalized_;
  double step_size_;
};

}  // namespace

std::unique_ptr<Solver> MakeSolver(const Problem& problem, DpsOptions& options,
                                   OptionResolver& resolver) {
  return std::make_unique<Dps>(problem, options, resolver);
}

}  // namespace recon::solvers
