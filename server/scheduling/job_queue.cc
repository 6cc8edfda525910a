#include "server/scheduling/job_queue.h"

#include <algorithm>

namespace recon::scheduling {
namespace {

// The oldest job accrues at least one second of credit per this many seconds that other jobs run.
constexpr int kCreditDivisor = 4;

}  // namespace

std::vector<JobId> JobQueue::GetRunOrder() const {
  std::vector<JobId> order;
  for (const Forecast& job : EstimateSchedule()) {
    if (jobs_.at(job.id).released) order.push_back(job.id);
  }
  // Promote a job only when its credit covers its previous time slice. This bounds the delay that
  // it adds to a shorter job.
  const auto promoted = std::ranges::find_if(order, [this](JobId id) {
    const Entry& job = jobs_.at(id);
    return job.credit > absl::ZeroDuration() && job.credit >= job.last_slice_duration;
  });
  if (promoted != order.end()) std::rotate(order.begin(), promoted, promoted + 1);
  return order;
}

void JobQueue::RecordUsage(std::span<const Usage> usages, absl::Duration elapsed) {
  const JobId first_id = std::ranges::min(usages, {}, &Usage::id).id;
  // A slice that credit has paid for earns none, or aged jobs could take all the time.
  if (jobs_.at(usages.front().id).credit == absl::ZeroDuration()) AccrueCredit(first_id, elapsed);
  double total_work = 0;
  for (const Usage& usage : usages) total_work += usage.work;
  for (const auto& [id, work] : usages) {
    Entry& job = jobs_.at(id);
    job.remaining_cost.work = std::max(job.remaining_cost.work - work, 0.0);
    job.last_slice_duration = elapsed;
    job.credit = std::max(job.credit - elapsed, absl::ZeroDuration());
    const double fraction =
        total_work > 0 ? work / total_work : 1 / static_cast<double>(usages.size());
    estimator_.Record({work, job.remaining_cost.step_work}, fraction * elapsed);
  }
}

void JobQueue::AccrueCredit(JobId running_id, absl::Duration elapsed) {
  constexpr double kOldestRate = 1.0 / kCreditDivisor;
  // With it, both a job that shorter ones keep overtaking and those shorter jobs take about three
  // times as long as they would alone, at worst.
  constexpr double kMaxRate = 1.5;
  const JobId oldest = FindOldestJob();
  std::vector<std::pair<Entry*, double>> rates;
  double total_rate = 0;
  absl::Duration max_slice_duration = elapsed;
  for (const auto& [id, job] : jobs_)
    max_slice_duration = std::max(max_slice_duration, job.last_slice_duration);
  for (auto& [id, job] : jobs_) {
    if (id == running_id || !job.released) continue;
    job.wait_time += elapsed;
    if (id > running_id) continue;
    const absl::Duration remaining = estimator_.EstimateDuration(job.remaining_cost);
    // Otherwise every job that has not run yet would get one time slice for any credit.
    if (job.last_slice_duration == absl::ZeroDuration() && id != oldest) {
      job.last_slice_duration = std::min(max_slice_duration, remaining / kCreditDivisor);
    }
    const double rate = job.wait_time < kMaxRate * remaining
                            ? absl::FDivDuration(job.wait_time, remaining)
                            : kMaxRate;
    total_rate +=
        rates.emplace_back(&job, id == oldest ? std::max(rate, kOldestRate) : rate).second;
  }
  for (const auto& [job, rate] : rates)
    job->credit += elapsed * (rate / std::max(total_rate / kMaxRate, 1.0));
}

std::vector<JobQueue::Forecast> JobQueue::EstimateSchedule(Estimate estimate) const {
  std::vector<Forecast> schedule;
  schedule.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_)
    schedule.push_back({.id = id, .finish = (estimator_.*estimate)(job.remaining_cost)});
  if (schedule.empty()) return schedule;
  const Forecast oldest = schedule.front();
  std::ranges::stable_sort(schedule, {}, &Forecast::finish);

  // `oldest_remaining` is the oldest job's remaining duration until the loop reaches that job, and
  // zero afterwards.
  absl::Duration cumulative_duration, oldest_remaining = oldest.finish;
  const auto add_oldest_job_time = [&] {
    return cumulative_duration + std::min(cumulative_duration / kCreditDivisor, oldest_remaining);
  };
  for (Forecast& job : schedule) {
    if (job.id == oldest.id) oldest_remaining = absl::ZeroDuration();
    job.start = add_oldest_job_time();
    cumulative_duration += job.finish;
    job.finish = add_oldest_job_time();
    if (job.id == oldest.id) {
      job = {job.id, absl::ZeroDuration(),
             std::min(cumulative_duration, (kCreditDivisor + 1) * oldest.finish)};
    }
  }
  return schedule;
}

JobId JobQueue::FindOldestJob() const {
  const auto job =
      std::ranges::find_if(jobs_, [](const auto& entry) { return entry.second.released; });
  return job == jobs_.end() ? 0 : job->first;
}

}  // namespace recon::scheduling
