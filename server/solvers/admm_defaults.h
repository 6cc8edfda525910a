// ADMM's default settings, as a function of the prior, the degradation and the noise.
#pragma once

#include <array>

#include "server/solvers/solver.h"

namespace recon::solvers {

// With this weight, the data step is a projection onto the measurement.
inline constexpr double kMinPriorWeight = 1e-6;
// The lower bound of the measurement's sigma in formulas.
inline constexpr double kMinSigma = 0.002;

// Noise levels are on the model's -1..1 scale.
struct AdmmDefaults {
  // Returns the first level, given the last one.
  double GetStart(double resolved_end) const;
  int64_t GetEnsembleSize(int64_t step_count) const;
  // Returns lambda for a run with `level_count` distinct levels.
  double GetPriorWeight(int64_t level_count, double resolved_perturbation) const;

  std::array<int64_t, 3> steps{};  // Indexed by Quality.
  double ensemble_fraction = 0;    // Of the steps.
  double start = 0;
  double end = 0;
  double min_start_to_end_ratio = 4;
  double weight = 0;  // Lambda at six levels, with no perturbation.
  double damping = 0;
  double relaxation = 1;
};

AdmmDefaults ChooseAdmmDefaults(const Problem& problem, Quality quality);

}  // namespace recon::solvers
