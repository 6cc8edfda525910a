#include "server/scheduling/runtime_estimator.h"

#include <algorithm>
#include <cmath>

namespace recon::scheduling {
namespace {

constexpr double kAveragingStepCount = 8;
constexpr double kBestCaseFactor = 0.75;

// The image side doubles from one size class to the next.
int GetSizeClass(const Cost& cost) { return std::ilogb(cost.step_work) / 2; }

}  // namespace

void RuntimeEstimator::Record(const Cost& done, absl::Duration elapsed) {
  const DecayedSums initial_sums{initial_seconds_per_work_ * done.step_work, done.step_work};
  DecayedSums& sums = sums_by_size_class_.emplace(GetSizeClass(done), initial_sums).first->second;
  const double decay = std::exp(-done.work / (kAveragingStepCount * done.step_work));
  sums = {decay * sums.seconds + absl::ToDoubleSeconds(elapsed), decay * sums.work + done.work};
}

absl::Duration RuntimeEstimator::EstimateDuration(const Cost& cost) const {
  const auto sums = sums_by_size_class_.find(GetSizeClass(cost));
  return absl::Seconds(cost.work * (sums == sums_by_size_class_.end()
                                        ? initial_seconds_per_work_
                                        : sums->second.seconds / sums->second.work));
}

absl::Duration RuntimeEstimator::EstimateMinDuration(const Cost& cost) const {
  return kBestCaseFactor *
         std::min(EstimateDuration(cost), absl::Seconds(cost.work * initial_seconds_per_work_));
}

}  // namespace recon::scheduling
