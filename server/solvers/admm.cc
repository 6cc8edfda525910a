// Plug-and-play ADMM with the diffusion model as the denoiser D, and a damped dual u. For s
// decreasing geometrically:
//   x^ = argmin |y - A x|^2 + (lambda sigma^2 / s^2) |x - (x0 - u)|^2, over-relaxed
//   x0 = D(x^ + u + perturbation s z, s)
//   u  = damping (u + x^ - x0)
// The result is the mean of the last few x0, for which s stays constant. With the fresh noise z,
// those steps resemble a Gibbs sampler, and their mean the posterior mean.
// A compact prior was trained on these iterates, and is told the operator and the noise, so for it
// s only indicates the progress. It sees a different flip of the image in each step, so that its
// errors average out. With no damping it is half-quadratic splitting (Geman and Yang 1995).
#include <algorithm>
#include <cmath>
#include <utility>

#include "server/solvers/admm_defaults.h"
#include "server/solvers/levels.h"

namespace recon::solvers {
namespace {

constexpr OptionResolver::Range kLevelRange{0.01, 100};
constexpr int64_t kFlipCount = 4;
// The denoiser removes an error of the data step that is small beside its level s, so that step is
// solved only to this fraction of s.
constexpr double kSolveErrorPerLevel = 0.005;
// The job ends with a data step if sigma is below this fraction of the last level.
constexpr double kFinalDataStepThreshold = 0.3;
// The error of D at level s is about s / 3, and the weight is the inverse square of that ratio.
constexpr double kFinalDataStepWeight = 9;

class Admm final : public Solver {
 public:
  Admm(const Problem& problem, AdmmOptions& options, OptionResolver& resolver) : Solver(problem) {
    const AdmmDefaults defaults = ChooseAdmmDefaults(problem, resolver.quality());
    const double end = resolver.Resolve("sigma_end", options.sigma_end,
                                        std::max(defaults.end, kLevelRange.min), kLevelRange);
    const double start = resolver.Resolve("sigma_start", options.sigma_start,
                                          defaults.GetStart(end), {end, 4 * kLevelRange.max});
    step_count_ = resolver.ResolveSteps(defaults.steps);
    const int64_t ensemble_size = resolver.Resolve("ensemble_size", options.ensemble_size,
                                                   defaults.GetEnsembleSize(step_count_),
                                                   {1, static_cast<double>(step_count_)});
    levels_ = MakeGeometricLevels(start, end, step_count_ - ensemble_size + 1);
    perturbation_ = resolver.Resolve("perturbation", options.perturbation, 0, {0, 1});
    lambda_ = resolver.Resolve("prior_weight", options.prior_weight,
                               defaults.GetPriorWeight(std::ssize(levels_), perturbation_),
                               {kMinPriorWeight, 1e3});
    damping_ = resolver.Resolve("damping", options.damping, defaults.damping, {0, 1});
    relaxation_ = resolver.Resolve("relaxation", options.relaxation, defaults.relaxation, {0.1, 2});
  }

  int64_t steps() const override { return step_count_; }

  void Start(const at::Tensor& initial_estimate) override {
    x0_ = initial_estimate;
    removed_noise_ = at::zeros_like(initial_estimate);
  }

  // To bound the memory, a step releases the state as soon as it has read it.
  std::optional<ProximalRequest> RequestSolveBefore(int64_t step) override {
    const at::Tensor removed_noise = std::exchange(removed_noise_, {});
    const at::Tensor x0 = std::exchange(x0_, {});
    v_ = (removed_noise * damping_).add_(x0, 1 - relaxation_);
    return ProximalRequest{{.x0 = at::sub(x0, removed_noise, damping_),
                            .rho = ComputeRho(step, lambda_),
                            .max_error = kSolveErrorPerLevel * GetLevel(step).sigma(),
                            .may_overwrite_x0 = true},
                           [this](const at::Tensor& x) { v_.add_(x, relaxation_); }};
  }

  Input PrepareDenoiserInput(int64_t step) override {
    const model::NoiseLevel level = GetLevel(step);
    const at::Tensor x = v_ * level.signal();
    if (perturbation_ > 0) {
      // Pairs of steps use opposite noise, so that its linear effect cancels in the mean. The seed
      // is fixed, so that the solver is deterministic.
      x.add_(problem().noise.WithSeed(0).Normal(step / 2, NoiseGenerator::Purpose::kStep, x),
             (step % 2 == 0 ? 1 : -1) * perturbation_ * level.noise());
    }
    const model::DenoiseTask& task = problem().task;
    return {Flip(x, step), level, task,
            task.is_mask ? Flip(problem().op->known_mask(), step) : at::Tensor()};
  }

  void UpdateState(int64_t step, const model::Denoised& denoised,
                   const at::Tensor& /*pullback*/) override {
    x0_ = Flip(denoised.x0, step);
    removed_noise_ = std::exchange(v_, {}).sub_(x0_);
    const auto term_count = static_cast<double>(step - std::ssize(levels_) + 2);
    if (has_ensemble()) mean_ = term_count > 1 ? at::lerp(mean_, x0_, 1 / term_count) : x0_;
  }

  // If the measurement has much less noise than the last level, the job ends with a data step.
  std::optional<ProximalRequest> RequestSolveAfter(int64_t step) override {
    const double sigma = problem().sigma;
    // A prior that knows the task has already weighed any noisy measurement.
    const double max_sigma =
        problem().task.has_operator() ? 0 : kFinalDataStepThreshold * GetLevel(step).sigma();
    if (step + 1 < steps() || sigma > max_sigma) return std::nullopt;
    return ProximalRequest{
        {.x0 = Estimate(), .rho = ComputeRho(step, sigma == 0 ? lambda_ : kFinalDataStepWeight)},
        [this](const at::Tensor& x) { (has_ensemble() ? mean_ : x0_) = x; }};
  }

  std::vector<at::Tensor*> GetStateTensors() override {
    if (has_ensemble()) return {&x0_, &removed_noise_, &mean_};
    return {&x0_, &removed_noise_};
  }
  at::Tensor Estimate() const override { return has_ensemble() ? mean_ : x0_; }

 private:
  bool has_ensemble() const { return step_count_ > std::ssize(levels_); }

  // The steps of the ensemble share the last level.
  model::NoiseLevel GetLevel(int64_t step) const {
    return levels_[std::min(step, std::ssize(levels_) - 1)];
  }

  double ComputeRho(int64_t step, double weight) const {
    const double ratio = std::max(problem().sigma, kMinSigma) / GetLevel(step).sigma();
    return weight * ratio * ratio;
  }

  // It is its own inverse. Only the compact prior was trained on images flipped both ways.
  at::Tensor Flip(const at::Tensor& image, int64_t step) const {
    std::vector<int64_t> axes;
    if (step % 2 == 1) axes.push_back(2);
    if (step % kFlipCount >= 2) axes.push_back(1);
    return axes.empty() || !problem().prior.is_compact ? image : image.flip(axes);
  }

  int64_t step_count_;
  std::vector<model::NoiseLevel> levels_;
  double lambda_;
  double damping_;
  double relaxation_;
  double perturbation_;
  at::Tensor x0_;
  at::Tensor mean_;  // Of the ensemble so far, or else x0. Undefined if there is no ensemble.
  at::Tensor removed_noise_;  // v - x0, which is u before the damping.
  at::Tensor v_;              // x^ + u, during a step.
};

}  // namespace

std::unique_ptr<Solver> MakeSolver(const Problem& problem, AdmmOptions& options,
                                   OptionResolver& resolver) {
  return std::make_unique<Admm>(problem, options, resolver);
}

}  // namespace recon::solvers
