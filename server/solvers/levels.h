// The solvers' decreasing noise schedules, and the transitions between noise levels.
#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "server/solvers/solver.h"

namespace recon::solvers {

// sqrt(ab) x0 + sqrt(1 - ab) z
at::Tensor AddNoise(const at::Tensor& x0, model::NoiseLevel level, const at::Tensor& z);

// Returns `count` levels whose sigma decreases geometrically from `first` to `last`. If `count` is
// 1, the level is at `last`.
std::vector<model::NoiseLevel> MakeGeometricLevels(double first, double last, int64_t count);

// Returns `count` levels from time `start_time` down to 0, spaced more densely towards the end.
std::vector<model::NoiseLevel> MakeQuadraticLevels(double start_time, int64_t count);

// A sampler's first t. Resolves the option `t0`, a fraction of the schedule, whose default is
// lowered for an image that does not have the prior's training size.
double ResolveStartTime(const Problem& problem, std::optional<double>& t0, OptionResolver& resolver,
                        double default_t0);

// Returns `initial_estimate` noised to `level`, or `z` alone at the schedule's highest level.
at::Tensor MakeStartSample(const at::Tensor& initial_estimate, model::NoiseLevel level,
                           const at::Tensor& z);

// DDPM's reverse chain (Ho et al. 2020), from t0 down to the clean image in evenly spaced steps.
class AncestralChain {
 public:
  // Resolves `t0`, as ResolveStartTime does, and the steps.
  AncestralChain(const Problem& problem, std::optional<double>& t0, OptionResolver& resolver,
                 double default_t0);

  int64_t steps() const { return std::ssize(levels_) - 1; }
  // Level 0 is the start, and level steps() is clean.
  model::NoiseLevel level(int64_t index) const { return levels_[index]; }
  // The number of trained levels per step.
  double stride() const { return level(0).t - level(1).t; }

  // Returns `x` advanced from level(index) to level(index + 1).
  at::Tensor Step(int64_t index, const at::Tensor& x, const model::Denoised& denoised,
                  const at::Tensor& z) const;

 private:
  std::vector<model::NoiseLevel> levels_;
};

}  // namespace recon::solvers
