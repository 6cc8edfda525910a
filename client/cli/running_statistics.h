#pragma once

#include <vector>

#include "common/image/image.h"

namespace recon {

// Computes the per-pixel mean and standard deviation of images of the same shape, in memory
// independent of the image count (Welford 1962).
class RunningStatistics {
 public:
  void Add(const Pixels& image);

  const Pixels& mean() const { return mean_; }
  // Returns one channel: the square root of the channel-averaged sample variance. Requires at least
  // two images.
  Pixels ComputeStandardDeviation() const;

 private:
  int count_ = 0;
  Pixels mean_;
  std::vector<float> squared_deviation_sums_;
};

}  // namespace recon
