// The noise schedule that every supported model was trained with: 1000 linear betas from 1e-4 to
// 0.02, so that x_t = sqrt(ab_t) x_0 + sqrt(1 - ab_t) z.
#pragma once

#include <cmath>

namespace recon::model {

inline constexpr int kTrainedLevels = 1000;
inline constexpr double kFirstBeta = 1e-4;
inline constexpr double kLastBeta = 0.02;

// A point on the schedule. The default value represents the noise-free image, one step below t = 0.
struct NoiseLevel {
  double t = -1;
  double alpha_bar = 1;

  // `t` is in [0, 999] and may be fractional.
  static NoiseLevel AtTime(double t);
  // Returns the level whose sigma() is `sigma`, clamped to the schedule's range (0.01 to 157).
  static NoiseLevel AtSigma(double sigma);

  double signal() const { return std::sqrt(alpha_bar); }
  double noise() const { return std::sqrt(1 - alpha_bar); }
  // Standard deviation of the noise in x_t / signal().
  double sigma() const { return noise() / signal(); }
};

}  // namespace recon::model
