#include "server/solvers/levels.h"

#include <algorithm>
#include <cmath>

namespace recon::solvers {
namespace {

// The t0 at which sigma is 1. From a higher t0, a prior trained on small images generates small
// objects in a large image.
constexpr double kSafeT0 = 0.26;

}  // namespace

at::Tensor AddNoise(const at::Tensor& x0, model::NoiseLevel level, const at::Tensor& z) {
  return (x0 * level.signal()).add_(z, level.noise());
}

std::vector<model::NoiseLevel> MakeGeometricLevels(double first, double last, int64_t count) {
  std::vector<model::NoiseLevel> levels;
  for (int64_t remaining = count - 1; remaining >= 0; --remaining) {
    const double exponent =
        remaining == 0 ? 0 : static_cast<double>(remaining) / static_cast<double>(count - 1);
    levels.push_back(model::NoiseLevel::AtSigma(last * std::pow(first / last, exponent)));
  }
  return levels;
}

std::vector<model::NoiseLevel> MakeQuadraticLevels(double start_time, int64_t count) {
  std::vector<model::NoiseLevel> levels;
  levels.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    const double fraction =
        1 - static_cast<double>(i) / static_cast<double>(std::max<int64_t>(count - 1, 1));
    levels.push_back(model::NoiseLevel::AtTime(start_time * fraction * fraction));
  }
  return levels;
}

double ResolveStartTime(const Problem& problem, std::optional<double>& t0, OptionResolver& resolver,
                        double default_t0) {
  if (!problem.native) default_t0 = std::min(default_t0, kSafeT0);
  return resolver.Resolve("t0", t0, default_t0, {0.002, 1}) * model::kTrainedLevels - 1;
}

at::Tensor MakeStartSample(const at::Tensor& initial_estimate, model::NoiseLevel level,
                           const at::Tensor& z) {
  return level.t == model::kTrainedLevels - 1 ? z : AddNoise(initial_estimate, level, z);
}

AncestralChain::AncestralChain(const Problem& problem, std::optional<double>& t0,
                               OptionResolver& resolver, double default_t0) {
  const double start_time = ResolveStartTime(problem, t0, resolver, default_t0);
  const int64_t trained_level_count = std::llround(start_time) + 1;
  const int64_t steps = resolver.ResolveSteps(
      {CeilDiv(trained_level_count, 10), trained_level_count, trained_level_count});
  const double stride = start_time / static_cast<double>(std::max<int64_t>(steps - 1, 1));
  for (int64_t i = 0; i < steps; ++i) {
    levels_.push_back(model::NoiseLevel::AtTime(start_time - static_cast<double>(i) * stride));
  }
  levels_.emplace_back();
}

at::Tensor AncestralChain::Step(int64_t index, const at::Tensor& x, const model::Denoised& denoised,
                                const at::Tensor& z) const {
  if (index + 1 == steps()) return denoised.x0;
  const double ab = level(index).alpha_bar, ab_next = level(index + 1).alpha_bar;
  const double alpha = ab / ab_next, beta = 1 - alpha;
  const at::Tensor mean = (x * (std::sqrt(alpha) * (1 - ab_next) / (1 - ab)))
                              .add_(denoised.x0, std::sqrt(ab_next) * beta / (1 - ab));
  const double beta_tilde = beta * (1 - ab_next) / (1 - ab);
  if (!denoised.variance.defined()) return mean.add_(z, std::sqrt(beta_tilde));
  // Nichol and Dhariwal 2021: the model interpolates between the two variance bounds in log space.
  const at::Tensor f = (denoised.variance + 1) / 2;
  const at::Tensor log_variance = f * std::log(beta) + (1 - f) * std::log(beta_tilde);
  return mean.addcmul_((log_variance / 2).exp(), z);
}

}  // namespace recon::solvers
