#include "server/solvers/admm_defaults.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace recon::solvers {
namespace {

using Kind = operators::Operator::Kind;

constexpr double kBlurDamping = 0.25;
constexpr double kBlurWeight = 0.26;

// A blur with a low bandwidth admits little noise, so it needs a lower prior weight.
double ComputeRelativeBandwidth(const operators::Operator& blur) {
  return std::clamp(blur.bandwidth() / 0.8, 0.1, 1.0);
}

// For a prior that removes only white noise. The values are fitted to the output of
// `./dev tune --model general` on crops of eight Kodak photos (docs/quality.md).
AdmmDefaults ChooseWhiteNoiseDefaults(const operators::Operator& op, double sigma) {
  const double noise_end = std::max(0.4 * std::sqrt(std::max(sigma, kMinSigma)), 0.9 * sigma);
  switch (op.kind()) {
    case Kind::kIdentity:
      return {.steps = {1, 1, 1}, .end = sigma, .weight = kBlurWeight, .damping = kBlurDamping};
    case Kind::kMask: {
      const double missing_fraction = std::max(1 - op.known_mask().mean().item<double>(), 0.3);
      const double start = 1.1 * std::pow(missing_fraction, 1.6);
      return {.steps = {5, 10, 20},
              .start = start,
              .end = std::max(start / 6, noise_end),
              .weight = kBlurWeight,
              .damping = 0.7,
              .relaxation = std::min(0.8 + missing_fraction, 1.5)};
    }
    case Kind::kDownscale: {
      const double factor = std::min(1 / op.norm(), 4.0);
      // Upscaled noise is spatially correlated, so the prior separates it from the image slowly.
      return {.steps = {4, 8, 16},
              .start = 0.25 * factor,
              .end = std::max(0.04 * factor, noise_end),
              .weight = std::clamp(sigma / op.norm(), 0.4, 0.8),
              .damping = 0.4};
    }
    case Kind::kBlur:
      return {.steps = {4, 6, 12},
              .start = 0.7,
              .end = noise_end,
              .weight = kBlurWeight * std::pow(ComputeRelativeBandwidth(op), 0.3),
              .damping = kBlurDamping};
  }
  std::unreachable();
}

// For a compact prior. The values are near those that it was trained with, in
// models/training/tasks.py, and are tuned on the same photos. More levels smooth the result, so the
// best quality only adds an ensemble.
AdmmDefaults ChooseCompactDefaults(const Problem& problem, Quality quality) {
  constexpr double kBestEnsembleSize = 4;
  const operators::Operator& op = *problem.op;
  AdmmDefaults defaults{.steps = {2, 3, 6}, .start = 0.28, .end = 0.07, .damping = 0.3};
  if (op.kind() == Kind::kMask) {
    defaults.steps = {3, 4, 7};
    defaults.damping = 0.5;
  } else if (op.kind() == Kind::kIdentity) {
    // With the minimum weight and no damping, every step of an ensemble denoises y itself.
    defaults = {.steps = {1, 1, 4},
                .end = problem.sigma / (problem.task.is_camera_noise ? kCameraNoiseGain : 1)};
  } else if (op.kind() == Kind::kBlur) {
    // A low weight keeps more texture, but it would amplify the errors of a real photo's kernel.
    const double exponent = problem.task.is_camera_noise ? 0.25 : 0.65;
    defaults = {.steps = {3, 5, 8},
                .start = 0.45,
                .end = 0.45 * std::sqrt(std::max(problem.sigma, kMinSigma)),
                .min_start_to_end_ratio = 3,
                .weight = 0.28 * std::pow(ComputeRelativeBandwidth(op), exponent),
                .damping = 0.4};
  }
  // The dual variable would accumulate the noise that a projection restores.
  if (op.kind() != Kind::kBlur && problem.sigma > 0) defaults.damping = 0;
  if (quality == Quality::kBest) {
    defaults.ensemble_fraction = kBestEnsembleSize / static_cast<double>(defaults.steps.back());
  }
  return defaults;
}

}  // namespace

double AdmmDefaults::GetStart(double resolved_end) const {
  return std::max(start, min_start_to_end_ratio * resolved_end);
}

int64_t AdmmDefaults::GetEnsembleSize(int64_t step_count) const {
  return std::max<int64_t>(std::llround(ensemble_fraction * static_cast<double>(step_count)), 1);
}

// Each data step admits some noise, so more steps need a higher prior weight. With a perturbation,
// the data step must admit less.
double AdmmDefaults::GetPriorWeight(int64_t level_count, double resolved_perturbation) const {
  constexpr double kReferenceLevelCount = 6;
  constexpr double kExponent = 0.2;
  constexpr double kGainPerSquaredPerturbation = 0.7;
  const double gain = std::pow(static_cast<double>(level_count) / kReferenceLevelCount, kExponent) *
                      (1 + kGainPerSquaredPerturbation * std::pow(resolved_perturbation, 2));
  return std::max(weight * gain, kMinPriorWeight);
}

AdmmDefaults ChooseAdmmDefaults(const Problem& problem, Quality quality) {
  const bool is_denoising = problem.op->kind() == Kind::kIdentity;
  return problem.task.has_operator() || (is_denoising && problem.prior.is_compact)
             ? ChooseCompactDefaults(problem, quality)
             : ChooseWhiteNoiseDefaults(*problem.op, problem.sigma);
}

}  // namespace recon::solvers
