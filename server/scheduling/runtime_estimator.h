#pragma once

#include <map>

#include "absl/time/time.h"

namespace recon::scheduling {

// A job's remaining work, in the unit of Evaluation::work_done.
struct Cost {
  double work = 0;
  double step_work = 1;  // The average work of one step.
};

// Estimates the duration of work on this machine, including the time in the solvers. Device
// utilization is lower for small images than for large ones, so each size class has its own moving
// average over its last few steps. Not thread-safe.
class RuntimeEstimator {
 public:
  // `seconds_per_work` applies to size classes that have no measurement yet.
  explicit RuntimeEstimator(double seconds_per_work)
      : initial_seconds_per_work_(seconds_per_work) {}

  void Record(const Cost& done, absl::Duration elapsed);

  absl::Duration EstimateDuration(const Cost& cost) const;
  // Returns a best-case duration for deciding whether to reject a job. It ignores temporary
  // slowdowns, because rejected jobs produce no measurements that would correct the estimate.
  absl::Duration EstimateMinDuration(const Cost& cost) const;

 private:
  struct DecayedSums {
    double seconds, work;
  };

  double initial_seconds_per_work_;
  std::map<int, DecayedSums> sums_by_size_class_;
};

}  // namespace recon::scheduling
