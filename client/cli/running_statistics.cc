#include "client/cli/running_statistics.h"

#include <cmath>
#include <numeric>

namespace recon {

void RunningStatistics::Add(const Pixels& image) {
  if (count_++ == 0) {
    mean_ = image;
    squared_deviation_sums_.resize(image.values.size());
  }
  for (size_t i = 0; i < squared_deviation_sums_.size(); ++i) {
    const float value = image.values.at(i), delta = value - mean_.values[i];
    mean_.values[i] += delta / static_cast<float>(count_);
    squared_deviation_sums_[i] += delta * (value - mean_.values[i]);
  }
}

Pixels RunningStatistics::ComputeStandardDeviation() const {
  Pixels map{mean_.height, mean_.width, 1, {}};
  const auto degrees_of_freedom = static_cast<float>(mean_.channels * (count_ - 1));
  for (auto pixel = squared_deviation_sums_.begin(); pixel != squared_deviation_sums_.end();
       pixel += mean_.channels) {
    map.values.push_back(
        std::sqrt(std::accumulate(pixel, pixel + mean_.channels, 0.0F) / degrees_of_freedom));
  }
  return map;
}

}  // namespace recon
