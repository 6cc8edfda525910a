// Runs the solvers of a plan. The caller can pause it between iterations of host work, and runs its
// network evaluations.
#pragma once

#include <atomic>
#include <optional>
#include <stop_token>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/model/evaluation.h"
#include "server/pipeline/plan.h"
#include "server/tensor/device_transfer.h"
#include "server/tensor/iterations.h"

namespace recon::pipeline {

// A run of pixels from a finished slice of the output image.
struct OutputFragment {
  int64_t offset = 0;               // As in OutputSlice.
  tensor::DeferredHostCopy values;  // int16 [3, N], where INT16_MAX is 1.
};

// The state of a job between two steps. It and the plan determine all remaining steps.
struct Snapshot {
  int64_t step = 0;  // Steps finished, over all passes.
  // The output image, except in the first pass; then the solver's state, if it has started.
  std::vector<tensor::DeferredHostCopy> tensors;
  // In place of the other fields if the plan saves fragments. Save returns those that are new, and
  // Resume takes any prefix of all of them.
  std::vector<OutputFragment> fragments;
};

// Call Resume if there is a snapshot, and then PrepareInitialEstimates. Until done(), call Advance
// and run tiles of pending_evaluation(). It is unusable after an error or an exception. Not
// thread-safe.
class Execution {
 public:
  // `prior` must outlive the execution.
  Execution(const model::Prior& prior, Plan plan);

  // Validates `snapshot`, which is untrusted input. Its tensors may be flattened.
  absl::Status Resume(const Snapshot& snapshot);
  // Prepares the initial estimates of the remaining passes. It is slow, so do not call it on the
  // worker thread. Several threads may call it concurrently, to share the passes.
  void PrepareInitialEstimates(const std::stop_token& stop_token = {});

  // Does host work until an evaluation is pending, a step ends or `should_yield` returns true. A
  // GPU may lag up to two steps behind, until the pass ends.
  absl::Status Advance(absl::FunctionRef<bool()> should_yield);
  // The evaluation that Advance waits for, or null.
  model::Evaluation* pending_evaluation() {
    return evaluation_ && !evaluation_->done() ? &*evaluation_ : nullptr;
  }
  // The tiles of the pending evaluation, or else of the pass's next one.
  model::PendingTiles GetPendingTiles() const;

  // These run the rest of the step, or of all steps, on the calling thread.
  absl::Status FinishStep(const std::stop_token& stop_token = {});
  absl::Status Finish(const std::stop_token& stop_token = {});

  bool done() const { return pass_ == plan_.passes.size(); }
  int64_t steps_done() const { return steps_done_; }
  double work_done() const {
    return work_done_ + (evaluation_ ? evaluation_->work_done() : evaluated_work_);
  }
  const Plan& plan() const { return plan_; }

  // Call only between steps. Returns nullopt if the job is done, or if there is nothing new that
  // fits in `max_bytes` per state or fragment.
  std::optional<Snapshot> Save(int64_t max_bytes);
  // The root mean square of y - A x0 after the last step, as a scalar.
  const tensor::DeferredHostCopy& residual() const { return residual_; }
  // The whole image as of the last step; once done(), the result. It is not changed later.
  at::Tensor RenderImage() const;

 private:
  // It yields after each iteration of host work, and once to have `evaluation_` run.
  tensor::Iterations IterateStep();
  absl::Status RecordStep();
  void IncrementStep();
  absl::Status ResumeFromFragments(std::span<const OutputFragment> fragments);
  // Whether the last step was the last one of its slice.
  bool HasFinishedSlice() const;
  // Returns the tensors that a snapshot of the current step contains.
  std::vector<at::Tensor*> GetStateTensors();

  const model::Prior& prior_;
  Plan plan_;
  std::atomic<size_t> prepared_count_ = 0;
  size_t pass_ = 0;
  int64_t step_ = 0;  // Within the pass.
  std::optional<model::Evaluation> evaluation_;
  int64_t steps_done_ = 0;
  double work_done_ = 0;               // Of completed steps.
  tensor::DeferredHostCopy residual_;  // NaN if the step produced a non-finite value.

  // Of the current step.
  double evaluated_work_ = 0;
  at::Tensor output_checksum_;
  std::optional<tensor::Iterations> step_coroutine_;
  std::optional<std::ranges::iterator_t<tensor::Iterations>> step_iterator_;
};

}  // namespace recon::pipeline
