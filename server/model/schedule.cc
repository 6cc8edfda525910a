#include "server/model/schedule.h"

#include <algorithm>
#include <array>

namespace recon::model {
namespace {

// Returns -log(ab_t), which increases with t. Callers interpolate linearly between integer t.
const std::array<double, kTrainedLevels>& GetDecayTable() {
  static const auto table = [] {
    std::array<double, kTrainedLevels> decay{};
    double sum = 0;
    for (int t = 0; t < kTrainedLevels; ++t) {
      sum -= std::log1p(-std::lerp(kFirstBeta, kLastBeta, t / (kTrainedLevels - 1.0)));
      decay[t] = sum;
    }
    return decay;
  }();
  return table;
}

}  // namespace

NoiseLevel NoiseLevel::AtTime(double t) {
  t = std::clamp(t, 0.0, kTrainedLevels - 1.0);
  const int lower_index = std::min(static_cast<int>(t), kTrainedLevels - 2);
  return {t, std::exp(-std::lerp(GetDecayTable()[lower_index], GetDecayTable()[lower_index + 1],
                                 t - lower_index))};
}

NoiseLevel NoiseLevel::AtSigma(double sigma) {
  const auto& table = GetDecayTable();
  const double decay = std::log1p(sigma * sigma);
  const auto upper_index =
      std::upper_bound(table.begin() + 1, table.end() - 1, decay) - table.begin();
  const double fraction =
      (decay - table[upper_index - 1]) / (table[upper_index] - table[upper_index - 1]);
  return AtTime(static_cast<double>(upper_index - 1) + fraction);
}

}  // namespace recon::model
