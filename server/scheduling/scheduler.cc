#include "server/scheduling/scheduler.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "common/reasons.h"

namespace recon::scheduling {
namespace {

using absl::ToDoubleSeconds;

// Proxies close an idle stream, so every job gets a notification this often.
constexpr absl::Duration kHeartbeatInterval = absl::Seconds(1);

JobQueue::Forecast FindForecast(JobId id, const std::vector<JobQueue::Forecast>& schedule) {
  return *std::ranges::find(schedule, id, &JobQueue::Forecast::id);
}

}  // namespace

absl::Duration ReadSteadyClock() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

Scheduler::Scheduler(Device& device, RuntimeEstimator estimator, Monitor& monitor, Options options)
    : device_(device),
      monitor_(monitor),
      options_(std::move(options)),
      batcher_(device, monitor, options_.clock),
      queue_(std::move(estimator)),
      last_heartbeat_time_(options_.clock()) {}

absl::StatusOr<JobId> Scheduler::Admit(std::shared_ptr<Task> task, absl::Duration timeout) {
  const TaskState state = task->GetState();
  const JobLabels labels = task->GetLabels();
  const double step_work =
      state.total_steps == 0 ? 1 : state.total_work / static_cast<double>(state.total_steps);

  const absl::Cleanup deliver = [this] { DeliverNotifications(); };
  const MutexLock lock(mutex_);
  if (!closed_.ok()) return closed_;
  const JobId id = ++last_id_;
  queue_.Add(id, {state.total_work - state.work_done, step_work});
  const JobQueue::Forecast forecast = FindForecast(id, queue_.EstimateSchedule());
  if (FindForecast(id, queue_.EstimateBestCaseSchedule()).finish > timeout) {
    queue_.Remove(id);
    return Error(kDeadlineTooNear,
                 absl::StrFormat("the job would take about %.1f s, and its deadline is in %.1f s",
                                 ToDoubleSeconds(forecast.finish), ToDoubleSeconds(timeout)));
  }
  if (forecast.start > options_.max_wait) {
    queue_.Remove(id);
    return WithRetryAfter(
        Error(kWaitTooLong,
              absl::StrFormat(
                  "the job would wait about %.0f s, and the limit is %g s; try again later",
                  ToDoubleSeconds(forecast.start), ToDoubleSeconds(options_.max_wait))),
        forecast.start - options_.max_wait);
  }
  entries_[id] = {.id = id,
                  .task = std::move(task),
                  .labels = labels,
                  .admission_time = options_.clock(),
                  .state = state};
  PublishStatus([id](JobId other) { return other == id; });
  return id;
}

void Scheduler::Release(JobId id) {
  const absl::Cleanup deliver = [this] { DeliverNotifications(); };
  const MutexLock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return;
  if (entry->second.state.is_done()) return FinishJob(entry->second, absl::OkStatus());
  queue_.Release(id);
  jobs_changed_.notify_one();
}

void Scheduler::End(JobId id, const absl::Status& error) {
  const absl::Cleanup deliver = [this] { DeliverNotifications(); };
  const MutexLock lock(mutex_);
  if (const auto entry = entries_.find(id); entry != entries_.end())
    FinishJob(entry->second, error);
}

absl::Duration Scheduler::EstimateRetryDelay(int64_t call_count) const {
  constexpr absl::Duration kUnscheduledDelay = absl::Seconds(1);
  const MutexLock lock(mutex_);
  const std::vector<JobQueue::Forecast> schedule = queue_.EstimateSchedule();
  absl::Duration delay = call_count > std::ssize(schedule) || schedule.empty()
                             ? kUnscheduledDelay
                             : absl::InfiniteDuration();
  for (const JobQueue::Forecast& job : schedule) delay = std::min(delay, job.finish);
  return delay;
}

void Scheduler::Drain(absl::Duration grace) {
  const absl::Cleanup deliver = [this] { DeliverNotifications(); };
  const MutexLock lock(mutex_);
  Close(Error(kShuttingDown, "the server is shutting down"), grace);
}

absl::Status Scheduler::closed() const {
  const MutexLock lock(mutex_);
  return closed_;
}

void Scheduler::Run() {
  while (true) {
    if (RunNextBatch()) continue;
    const MutexLock lock(mutex_);
    if (!closed_.ok() && entries_.empty()) return;
    if (queue_.GetRunOrder().empty()) {
      jobs_changed_.wait_for(mutex_, absl::ToChronoMilliseconds(kHeartbeatInterval / 4));
    }
  }
}

bool Scheduler::RunNextBatch() {
  Batch batch = SelectBatch();
  DeliverNotifications();
  if (batch.members.empty()) return false;
  batcher_.Run(batch.members);
  const bool has_error =
      std::ranges::any_of(batch.members, [](const auto& member) { return !member.status.ok(); });
  const absl::Status device_status = has_error ? device_.CheckHealth() : absl::OkStatus();

  const absl::Cleanup deliver = [this] { DeliverNotifications(); };
  const MutexLock lock(mutex_);
  if (!device_status.ok()) {
    Close(device_status, absl::ZeroDuration());
    notifications_.emplace_back(options_.on_device_failure);
  }
  RecordBatch(batch);
  for (const auto& [member, entry] : std::views::zip(batch.members, batch.entries)) {
    entry->is_in_batch = false;
    const JobId id = entry->id;
    if (member.status.ok()) PublishStatus([id](JobId other) { return other == id; });
    if (member.status.ok() && entry->state.is_done()) {
      FinishJob(*entry, absl::OkStatus());
    } else if (!entry->pending_error.ok() || !member.status.ok()) {
      FinishJob(*entry, entry->pending_error.ok() ? member.status : entry->pending_error);
    }
  }
  return true;
}

Scheduler::Batch Scheduler::SelectBatch() {
  const MutexLock lock(mutex_);
  SendHeartbeat();
  const std::vector<JobId> order = queue_.GetRunOrder();
  if (order.empty()) return {};
  std::vector<Task*> candidates;
  candidates.reserve(order.size());
  for (const JobId id : order) candidates.push_back(entries_.at(id).task.get());

  Batch batch{.members = batcher_.Choose(candidates), .start_time = options_.clock()};
  for (Batcher::Member& member : batch.members) {
    Entry& entry = *batch.entries.emplace_back(&entries_.at(order[member.candidate_index]));
    member.stop_token = entry.stop_source.get_token();
    entry.is_in_batch = true;
    if (std::exchange(entry.has_started, true)) continue;
    notifications_.emplace_back([this, wait_time = batch.start_time - entry.admission_time] {
      monitor_.OnStart(wait_time);
    });
    PublishStatus([id = entry.id](JobId other) { return other == id; });
  }
  return batch;
}

void Scheduler::DeliverNotifications() {
  for (bool is_owner = false;; is_owner = true) {
    std::move_only_function<void()> notification;  // Also destroyed outside the lock.
    {
      const MutexLock lock(mutex_);
      if (is_delivering_ && !is_owner) return;
      is_delivering_ = !notifications_.empty();
      if (!is_delivering_) return;
      notification = std::move(notifications_.front());
      notifications_.pop_front();
    }
    notification();
  }
}

void Scheduler::RecordBatch(const Batch& batch) {
  const absl::Duration elapsed = options_.clock() - batch.start_time;
  std::vector<JobQueue::Usage> usages;
  for (Entry* entry : batch.entries) {
    const TaskState previous = std::exchange(entry->state, entry->task->GetState());
    usages.push_back({entry->id, entry->state.work_done - previous.work_done});
    entry->run_time += elapsed;
    entry->step_run_time += elapsed;
    if (entry->state.step == previous.step) continue;
    notifications_.emplace_back(
        [this, labels = entry->labels, duration = std::exchange(entry->step_run_time, {})] {
          monitor_.OnStep(labels, duration);
        });
  }
  queue_.RecordUsage(usages, elapsed);
}

void Scheduler::FinishJob(Entry& entry, const absl::Status& status) {
  if (entry.is_in_batch) {
    entry.pending_error.Update(status);
    entry.stop_source.request_stop();
    queue_.DiscardRemainingWork(entry.id);
    return;
  }
  const auto node = entries_.extract(entry.id);
  queue_.Remove(entry.id);
  PublishStatus([](JobId) { return false; });
  const absl::Duration elapsed = options_.clock() - entry.admission_time;
  notifications_.emplace_back([this, task = std::move(entry.task), labels = entry.labels, status,
                               elapsed, run_time = entry.run_time] {
    monitor_.OnEnd(labels, status, elapsed);
    task->OnDone(status, {.run_time = run_time, .wait_time = elapsed - run_time});
  });
  jobs_changed_.notify_one();
}

void Scheduler::Close(const absl::Status& reason, absl::Duration grace) {
  if (!HasReason(closed_, kDeviceFailed)) closed_ = reason;
  const absl::Duration now = options_.clock();
  drain_deadline_ = std::min(drain_deadline_, now + grace);
  // Check the longest job first, since ending a job leaves more time for the others.
  for (const JobQueue::Forecast& job : queue_.EstimateSchedule() | std::views::reverse) {
    if (now + FindForecast(job.id, queue_.EstimateSchedule()).finish >= drain_deadline_) {
      FinishJob(entries_.at(job.id), closed_);
    }
  }
  jobs_changed_.notify_one();
}

void Scheduler::SendHeartbeat() {
  const absl::Duration now = options_.clock();
  if (now - last_heartbeat_time_ < kHeartbeatInterval && now < drain_deadline_) return;
  last_heartbeat_time_ = now;
  if (!closed_.ok()) Close(closed_, absl::InfiniteDuration());
  PublishStatus([](JobId) { return true; });
}

void Scheduler::PublishStatus(absl::FunctionRef<bool(JobId)> should_notify) {
  Monitor::Load load;
  for (const JobQueue::Forecast& forecast : queue_.EstimateSchedule()) {
    const Entry& entry = entries_.at(forecast.id);
    ++(entry.has_started ? load.running : load.waiting);
    load.work = std::max(load.work, forecast.finish);
    if (!should_notify(forecast.id)) continue;
    if (entry.has_started) {
      const TaskState& state = entry.state;
      const Progress progress{state.step, state.total_steps, state.work_done / state.total_work,
                              options_.clock() - entry.admission_time, forecast.finish};
      notifications_.emplace_back([task = entry.task, progress] { task->OnProgress(progress); });
    } else {
      const Queued queued{load.waiting, forecast.start};
      notifications_.emplace_back([task = entry.task, queued] { task->OnQueued(queued); });
    }
  }
  notifications_.emplace_back([this, load] { monitor_.OnLoad(load); });
}

}  // namespace recon::scheduling
