#include "server/serving/job.h"

#include <deque>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/status.h"
#include "server/scheduling/mutex.h"
#include "server/tensor/catch_as_status.h"

namespace recon::serving {
namespace {

class ExecutionTask final : public scheduling::Task {
 public:
  explicit ExecutionTask(Job job)
      : job_(std::move(job)),
        total_steps_(job_.execution->plan().steps()),
        total_work_(job_.execution->plan().work()) {}

  pipeline::Execution& execution() const { return *job_.execution; }

  scheduling::JobLabels GetLabels() const override { return job_.labels; }

  scheduling::TaskState GetState() const override {
    return {execution().steps_done(), total_steps_, execution().work_done(), total_work_};
  }

  scheduling::PendingItems GetPendingItems() const override {
    if (execution().done()) return {};
    const auto [key, count] = execution().GetPendingTiles();
    return {.batch_key = key.size.height << 32 | key.size.width << 2 |
                         (key.is_camera_denoising ? 2 : 0) | (key.backward ? 1 : 0),
            .item_size = key.size.area(),
            .count = count,
            .is_ready = execution().pending_evaluation() != nullptr};
  }

  absl::Status Advance(const scheduling::TimeSlice& slice) override {
    return tensor::CatchAsStatus([&] {
      const int64_t previous_step = execution().steps_done();
      RETURN_IF_ERROR(execution().Advance([&] { return slice.ShouldYield(); }));
      if (execution().steps_done() != previous_step) RecordStep();
      // On the worker thread, so that a GPU copies it after the operations that produce it.
      if (execution().done()) image_ = tensor::DeferredHostCopy(execution().RenderImage());
      return absl::OkStatus();
    });
  }

  void OnQueued(const scheduling::Queued& queued) override { job_.on_queued(queued); }

  void OnProgress(const scheduling::Progress& progress) override {
    tensor::DeferredHostCopy preview = TakeStepReports(progress.step);
    job_.on_progress({progress, residual_, std::move(preview)});
    if (!unsent_snapshot_ || progress.step == progress.total_steps ||
        progress.elapsed - last_snapshot_time_ < job_.snapshot_every) {
      return;
    }
    job_.on_snapshot(*unsent_snapshot_);
    unsent_snapshot_.reset();
    last_snapshot_time_ = progress.elapsed;
  }

  void OnDone(const absl::Status& status, const scheduling::JobTimes& times) override {
    if (unsent_snapshot_ && HasReason(status, kShuttingDown)) job_.on_snapshot(*unsent_snapshot_);
    absl::StatusOr<Outcome> outcome = tensor::CatchAsStatus([&]() -> absl::StatusOr<Outcome> {
      RETURN_IF_ERROR(status);
      if (total_steps_ == 0) image_ = tensor::DeferredHostCopy(execution().RenderImage());
      // The last step has already waited for its residual.
      return Outcome{std::move(image_), total_steps_,
                     residual_.defined() ? residual_.Get().item<double>() : 0, times};
    });
    // Freeing a large job takes time, so the caller's reference should be the last one.
    job_.execution.reset();
    job_.on_done(std::move(outcome));
  }

 private:
  struct StepReport {
    int64_t step = 0;
    tensor::DeferredHostCopy residual;
    tensor::DeferredHostCopy preview;
    std::optional<pipeline::Snapshot> snapshot;
  };

  void RecordStep() {
    StepReport report{execution().steps_done(), execution().residual()};
    if (job_.preview_every > 0 && report.step % job_.preview_every == 0) {
      report.preview = tensor::DeferredHostCopy(execution().RenderImage());
    }
    if (job_.snapshot_every) report.snapshot = execution().Save(kMaxCheckpointBytes);
    const scheduling::MutexLock lock(mutex_);
    step_reports_.push_back(std::move(report));
  }

  // Applies the reports up to `step`, and returns the preview of the last one.
  tensor::DeferredHostCopy TakeStepReports(int64_t step) {
    tensor::DeferredHostCopy preview;
    const scheduling::MutexLock lock(mutex_);
    for (; !step_reports_.empty() && step_reports_.front().step <= step;
         step_reports_.pop_front()) {
      StepReport& report = step_reports_.front();
      residual_ = std::move(report.residual);
      preview = std::move(report.preview);
      if (!report.snapshot) continue;
      std::vector<pipeline::OutputFragment>& fragments = report.snapshot->fragments;
      if (unsent_snapshot_) fragments.insert_range(fragments.begin(), unsent_snapshot_->fragments);
      unsent_snapshot_ = std::move(report.snapshot);
    }
    return preview;
  }

  Job job_;
  const int64_t total_steps_;
  const double total_work_;
  tensor::DeferredHostCopy image_;  // The result, once the execution is done.

  // Passes step reports from the worker thread to the notifications, which may lag behind it.
  scheduling::Mutex mutex_;
  std::deque<StepReport> step_reports_ ABSL_GUARDED_BY(mutex_);

  // Only the notification methods access these members.
  tensor::DeferredHostCopy residual_;
  std::optional<pipeline::Snapshot> unsent_snapshot_;
  absl::Duration last_snapshot_time_;
};

class PriorDevice final : public scheduling::Device {
 public:
  explicit PriorDevice(const model::Prior& prior) : prior_(prior) {}

  int64_t GetBatchCapacity() const override { return prior_.batch_pixels(); }

  absl::Status RunBatch(std::span<const BatchEntry> batch) override {
    return tensor::CatchAsStatus([&] {
      std::vector<model::Evaluation::BatchSlice> slices;
      for (const auto& [task, item_count] : batch) {
        slices.push_back(
            {static_cast<ExecutionTask*>(task)->execution().pending_evaluation(), item_count});
      }
      model::Evaluation::Run(slices);
      return absl::OkStatus();
    });
  }

  // After a fatal error a GPU fails every call, so a small computation detects the failure.
  absl::Status CheckHealth() override {
    const absl::Status status = tensor::CatchAsStatus([&] {
      prior_.ComputeCondition(0, {}).sum().item();
      return absl::OkStatus();
    });
    if (status.ok() || HasReason(status, kOutOfMemory)) return absl::OkStatus();
    return Error(kDeviceFailed, absl::StrCat("the server's device has failed: ", status.message()));
  }

 private:
  const model::Prior& prior_;
};

}  // namespace

std::shared_ptr<scheduling::Task> MakeTask(Job job) {
  return std::make_shared<ExecutionTask>(std::move(job));
}

std::unique_ptr<scheduling::Device> MakeDevice(const model::Prior& prior) {
  return std::make_unique<PriorDevice>(prior);
}

}  // namespace recon::serving
