// Orders jobs for execution. The job with the shortest estimated remaining time runs first, so that
// a long job does not block a short one. A job that later jobs overtake earns credit, with which it
// runs out of that order. Its rate rises with the time for which it has waited, relative to its
// remaining time. The oldest job earns at least a quarter of the others' time, and all jobs
// together at most 1.5 times the others' time.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/time/time.h"
#include "server/scheduling/runtime_estimator.h"

namespace recon::scheduling {

// IDs increase in order of admission.
using JobId = uint64_t;

// Not thread-safe. It reads no clock: the caller supplies all durations.
class JobQueue {
 public:
  struct Forecast {
    JobId id = 0;
    absl::Duration start, finish;  // Relative to now, assuming that no other job arrives.
  };
  struct Usage {
    JobId id = 0;
    double work = 0;
  };

  explicit JobQueue(RuntimeEstimator estimator) : estimator_(std::move(estimator)) {}

  // An added job counts in forecasts immediately, but gets time slices only after Release.
  void Add(JobId id, const Cost& cost) { jobs_[id] = {cost}; }
  void Release(JobId id) { jobs_.at(id).released = true; }
  // For a job that will be removed after its current time slice.
  void DiscardRemainingWork(JobId id) { jobs_.at(id).remaining_cost.work = 0; }
  void Remove(JobId id) { jobs_.erase(id); }

  // Returns the released jobs in order of decreasing priority.
  std::vector<JobId> GetRunOrder() const;
  // Records one time slice of duration `elapsed`, which the jobs in `usages` shared.
  void RecordUsage(std::span<const Usage> usages, absl::Duration elapsed);

  // Returns a forecast for every job, in order of increasing remaining duration.
  std::vector<Forecast> EstimateSchedule() const {
    return EstimateSchedule(&RuntimeEstimator::EstimateDuration);
  }
  std::vector<Forecast> EstimateBestCaseSchedule() const {
    return EstimateSchedule(&RuntimeEstimator::EstimateMinDuration);
  }

 private:
  struct Entry {
    Cost remaining_cost;
    bool released = false;
    absl::Duration last_slice_duration;  // An estimate, if it has not run yet.
    absl::Duration wait_time;            // In which other jobs ran without credit.
    absl::Duration credit;               // The run time that it has earned and not used yet.
  };
  using Estimate = absl::Duration (RuntimeEstimator::*)(const Cost&) const;

  std::vector<Forecast> EstimateSchedule(Estimate estimate) const;
  // Gives credit to the jobs that were admitted before `running_id`.
  void AccrueCredit(JobId running_id, absl::Duration elapsed);
  // Returns the oldest released job, or 0 if no job is released.
  JobId FindOldestJob() const;

  RuntimeEstimator estimator_;
  std::map<JobId, Entry> jobs_;
};

}  // namespace recon::scheduling
