// The interfaces that the scheduler runs. A task is a sequence of steps. A step has host work,
// which the task does in time slices, and items, which the device runs in batches with those of
// other tasks.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/scheduling/job_labels.h"

namespace recon::scheduling {

// Returns the time since an arbitrary origin. It never decreases.
using Clock = std::function<absl::Duration()>;

struct TimeSlice {
  bool ShouldYield() const { return stop_token.stop_requested() || clock() >= end_time; }

  const Clock& clock;
  absl::Duration end_time;
  std::stop_token stop_token;  // A stop is requested once the job has been ended.
};

// Work is in the task's own unit, which RuntimeEstimator converts to time.
struct TaskState {
  bool is_done() const { return step == total_steps; }

  int64_t step = 0;  // The number of finished steps.
  int64_t total_steps = 0;
  double work_done = 0;
  double total_work = 0;
};

// The items that a task will pass to the device next.
struct PendingItems {
  int64_t batch_key = 0;  // Only items with equal keys share a batch.
  int64_t item_size = 1;  // In the unit of Device::GetBatchCapacity.
  int64_t count = 1;
  bool is_ready = false;  // False while host work must precede them.
};

struct Queued {
  int64_t position = 0;  // 1 is the next to start.
  absl::Duration wait;   // Estimated.
};

struct Progress {
  int64_t step = 0;
  int64_t total_steps = 0;
  double fraction = 0;            // Of the total work. It also advances within a step.
  absl::Duration elapsed;         // Since admission.
  absl::Duration remaining_time;  // Estimated, including the time slices of other jobs.
};

struct JobTimes {
  absl::Duration run_time;   // In the job's own time slices.
  absl::Duration wait_time;  // All other time since admission.
};

// No method may throw.
class Task {
 public:
  virtual ~Task() = default;

  // The scheduler calls these from one thread at a time. The getters must be cheap, and must not
  // call the scheduler, which may hold its mutex.
  virtual JobLabels GetLabels() const = 0;
  virtual TaskState GetState() const = 0;
  virtual PendingItems GetPendingItems() const = 0;
  // Does host work until items are ready, a step ends or `slice` says to yield. An error is final.
  virtual absl::Status Advance(const TimeSlice& slice) = 0;

  // Notifications arrive in order and never overlap each other, but on any thread, and possibly
  // during Advance. The scheduler holds no lock meanwhile. They must not block. OnDone is called
  // exactly once, and last.
  virtual void OnQueued(const Queued& queued) = 0;
  virtual void OnProgress(const Progress& progress) = 0;
  virtual void OnDone(const absl::Status& status, const JobTimes& times) = 0;
};

// Only the worker thread calls it. No method may throw.
class Device {
 public:
  struct BatchEntry {
    Task* task;
    int64_t item_count;
  };

  virtual ~Device() = default;

  // Returns the maximum sum of the item sizes in a batch. A batch always holds at least one item.
  virtual int64_t GetBatchCapacity() const = 0;
  // After an error, the items that are still ready can be run again.
  virtual absl::Status RunBatch(std::span<const BatchEntry> batch) = 0;
  // Returns an error if the device has failed permanently.
  virtual absl::Status CheckHealth() = 0;
};

}  // namespace recon::scheduling
