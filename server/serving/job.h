// Adapts the pipeline to the scheduler: an Execution becomes a Task, and a Prior a Device.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/pipeline/execution.h"
#include "server/scheduling/task.h"

namespace recon::serving {

struct JobProgress : scheduling::Progress {
  tensor::DeferredHostCopy residual;  // A scalar on the -1..1 scale. Defined after the first step.
  tensor::DeferredHostCopy preview;   // Defined once after every `preview_every` steps.
};

struct Outcome {
  tensor::DeferredHostCopy image;
  int64_t steps = 0;
  double residual = 0;
  scheduling::JobTimes times;
};

// The callbacks follow the rules of Task's notifications.
struct Job {
  // The caller may use `execution` until it calls Scheduler::Release.
  std::shared_ptr<pipeline::Execution> execution;
  scheduling::JobLabels labels;
  int64_t preview_every = 0;  // In steps. 0 disables previews.
  // If set, the minimum time between snapshots. One more is sent if the server shuts down.
  std::optional<absl::Duration> snapshot_every;
  std::function<void(const scheduling::Queued&)> on_queued = [](const scheduling::Queued&) {};
  std::function<void(const JobProgress&)> on_progress = [](const JobProgress&) {};
  std::function<void(const pipeline::Snapshot&)> on_snapshot = [](const pipeline::Snapshot&) {};
  std::function<void(absl::StatusOr<Outcome>)> on_done;
};

std::shared_ptr<scheduling::Task> MakeTask(Job job);
// The device runs only tasks from MakeTask. `prior` must outlive the device.
std::unique_ptr<scheduling::Device> MakeDevice(const model::Prior& prior);

}  // namespace recon::serving
