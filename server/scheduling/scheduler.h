// Shares one worker thread among tasks. A job passes through these states:
//
//   held --Release--> waiting --first time slice--> running --last step--> done
//
// End, Drain or an error ends it in any state. Jobs join and leave between batches.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/scheduling/batcher.h"
#include "server/scheduling/job_queue.h"
#include "server/scheduling/monitor.h"
#include "server/scheduling/mutex.h"
#include "server/scheduling/task.h"

namespace recon::scheduling {

absl::Duration ReadSteadyClock();

// Only the worker thread may call RunNextBatch and Run. Any thread may call the other methods. Any
// method may deliver notifications, of any job, before it returns.
class Scheduler {
 public:
  struct Options {
    absl::Duration max_wait = absl::Hours(1);  // A job that would wait longer is rejected.
    Clock clock = ReadSteadyClock;
    // A notification that closed() has become DEVICE_FAILED.
    std::function<void()> on_device_failure = [] {};
  };

  // `device` and `monitor` must outlive the scheduler.
  Scheduler(Device& device, RuntimeEstimator estimator, Monitor& monitor, Options options);

  // Adds `task` as a held job, which counts in estimates but does not run until Release. Returns
  // DEADLINE_EXCEEDED if it cannot finish within `timeout`, RESOURCE_EXHAUSTED if it would wait too
  // long, or the status of closed(). A rejected task gets no notification.
  absl::StatusOr<JobId> Admit(std::shared_ptr<Task> task,
                              absl::Duration timeout = absl::InfiniteDuration());
  void Release(JobId id);
  // Ends the job with `error`: immediately, or after the batch or iteration that it is in. It does
  // nothing if the job has already ended.
  void End(JobId id, const absl::Status& error);
  // Estimates when the next of `call_count` open calls will end. Those that are not jobs here are
  // being received, prepared or sent, which is assumed to be brief.
  absl::Duration EstimateRetryDelay(int64_t call_count) const;

  // Stops admitting jobs. Jobs that can finish within `grace` continue, and the others end with
  // UNAVAILABLE. A later call can only shorten the grace period.
  void Drain(absl::Duration grace);
  // Returns OK, or the reason that no job is admitted: a drain or a device failure.
  absl::Status closed() const;

  // Gives the highest-priority jobs one time slice and one batch. Returns false if no job is ready.
  bool RunNextBatch();
  // Runs batches until the scheduler is closed and has no job.
  void Run();

 private:
  struct Entry {
    JobId id = 0;
    std::shared_ptr<Task> task;
    JobLabels labels;
    absl::Duration admission_time;
    TaskState state;  // The task's state after its latest time slice.
    bool has_started = false;
    bool is_in_batch = false;
    absl::Status pending_error;  // Set if the job is ended while it is in a batch.
    std::stop_source stop_source;
    absl::Duration run_time;
    absl::Duration step_run_time;  // The part of `run_time` in the current step.
  };
  struct Batch {
    std::vector<Batcher::Member> members;
    std::vector<Entry*> entries;  // One for each member.
    absl::Duration start_time;
  };

  Batch SelectBatch() ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs the queued notifications, unless another thread is already doing so.
  void DeliverNotifications() ABSL_LOCKS_EXCLUDED(mutex_);

  void RecordBatch(const Batch& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FinishJob(Entry& entry, const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Close(const absl::Status& reason, absl::Duration grace)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendHeartbeat() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Notifies the monitor of the load, and each job that `should_notify` selects of its status.
  void PublishStatus(absl::FunctionRef<bool(JobId)> should_notify)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Device& device_;
  Monitor& monitor_;
  const Options options_;
  Batcher batcher_;

  mutable Mutex mutex_;
  std::condition_variable_any jobs_changed_;
  JobQueue queue_ ABSL_GUARDED_BY(mutex_);
  std::map<JobId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  JobId last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration last_heartbeat_time_ ABSL_GUARDED_BY(mutex_);
  absl::Status closed_ ABSL_GUARDED_BY(mutex_);
  absl::Duration drain_deadline_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  std::deque<std::move_only_function<void()>> notifications_ ABSL_GUARDED_BY(mutex_);
  bool is_delivering_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace recon::scheduling
