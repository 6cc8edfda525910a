#include "server/pipeline/execution.h"

#include <malloc.h>

#include <cmath>
#include <functional>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/reasons.h"
#include "common/status.h"
#include "server/pipeline/initial_estimate.h"
#include "server/tensor/image_ops.h"

namespace recon::pipeline {
namespace {

// Returns `output_image` with the pass's estimate pasted in. With `in_place` it may be modified, so
// that many small passes do not each copy it.
at::Tensor CompositeEstimate(const at::Tensor& output_image, const Pass& pass, bool in_place) {
  at::Tensor patch = tensor::UpsampleBicubic(
      pass.problem().op->CropToImageBounds(pass.solver->Estimate()), pass.scale, pass.crop);
  patch = patch.clamp(-1, 1);
  if (pass.frozen.defined())
    patch = at::where(pass.frozen, tensor::Crop(pass.slice.Select(output_image), pass.crop), patch);
  if (pass.crop == tensor::GetBounds(output_image)) return patch;
  const at::Tensor composite = in_place ? output_image : output_image.clone();
  tensor::Crop(pass.slice.Select(composite), pass.crop).copy_(patch);
  return composite;
}

at::Tensor Quantize(const at::Tensor& image) {
  return image.clamp(-1, 1).mul_(INT16_MAX).round_().to(at::kShort);
}

at::Tensor Dequantize(const at::Tensor& values) { return values.to(at::kFloat).div_(INT16_MAX); }

absl::Status CheckFinite(const tensor::DeferredHostCopy& residual, int64_t step) {
  if (!residual.defined() || std::isfinite(residual.Get().item<double>())) return absl::OkStatus();
  return Error(kNotFinite,
               absl::StrFormat("the estimate or the network output became NaN or infinite at step "
                               "%d; if solver options were set, use values closer to the defaults",
                               step));
}

tensor::Iterations IterateRequest(const solvers::Problem& problem,
                                  std::optional<solvers::ProximalRequest> request,
                                  const kernels::DeviceLoopRunner* loop_runner) {
  if (!request) co_return;
  request->problem.y = problem.y;
  request->problem.loop_runner = loop_runner;
  at::Tensor x;
  co_yield std::ranges::elements_of(problem.op->IterateProximal(std::move(request->problem), x));
  request->on_solved(std::move(x));
}

}  // namespace

Execution::Execution(const model::Prior& prior, Plan plan)
    : prior_(prior), plan_(std::move(plan)) {}

absl::Status Execution::Resume(const Snapshot& snapshot) {
  if (!snapshot.fragments.empty()) return ResumeFromFragments(snapshot.fragments);
  if (snapshot.step < 1 || snapshot.step >= plan_.steps()) {
    return Error(
        kBadCheckpoint,
        absl::StrFormat("has step %d; expected at least 1 and less than the job's step count, %d",
                        snapshot.step, plan_.steps()));
  }
  while (steps_done_ < snapshot.step) IncrementStep();
  const std::vector<at::Tensor*> state = GetStateTensors();
  if (snapshot.tensors.size() != state.size()) {
    return Error(kBadCheckpoint,
                 absl::StrFormat("has a tensor count of %d; expected %d at step %d",
                                 snapshot.tensors.size(), state.size(), snapshot.step));
  }
  for (size_t i = 0; i < state.size(); ++i) {
    const Rect size = state[i] == &plan_.output_image ? tensor::GetBounds(plan_.output_image)
                                                      : plan_.passes[pass_].size;
    const at::Tensor values = snapshot.tensors[i].Get();
    if (values.numel() != 3 * size.area()) {
      return Error(kBadCheckpoint,
                   absl::StrFormat("tensor %d has %d elements; expected %d for 3 channels of %dx%d",
                                   i, values.numel(), 3 * size.area(), size.width, size.height));
    }
    if (!values.isfinite().all().item<bool>()) {
      return Error(kBadCheckpoint, absl::StrFormat("tensor %d contains NaN or infinite values", i));
    }
    *state[i] = values.view({3, size.height, size.width}).to(prior_.device(), false, /*copy=*/true);
  }
  return absl::OkStatus();
}

absl::Status Execution::ResumeFromFragments(std::span<const OutputFragment> fragments) {
  if (!plan_.saves_fragments) return Error(kBadCheckpoint, "has parts; this job sends none");
  std::vector<at::Tensor> pending;  // Of the current slice.
  int64_t end = 0;
  for (const auto& [offset, values] : fragments) {
    const OutputSlice slice = plan_.passes[pass_].slice;
    const int64_t slice_end = slice.offset + slice.bounds.area();
    if (offset == slice.offset) {  // A resumed job sends an incomplete slice again.
      pending.clear();
      end = offset;
    }
    const int64_t length = pending.emplace_back(values.Get()).size(1);
    if (offset != end || offset + length > slice_end ||
        slice.offset == plan_.passes.back().slice.offset) {
      return Error(kBadCheckpoint,
                   absl::StrFormat("has a part of %d pixels at %d; expected the part at %d", length,
                                   offset, end));
    }
    end += length;
    if (end < slice_end) continue;
    const at::Tensor image = slice.Select(plan_.output_image);
    image.copy_(
        Dequantize(at::cat(std::exchange(pending, {}), 1).to(image.device())).view_as(image));
    while (plan_.passes[pass_].slice.offset == slice.offset) IncrementStep();
  }
  return absl::OkStatus();
}

bool Execution::HasFinishedSlice() const {
  return step_ == 0 && pass_ > 0 &&
         (done() || plan_.passes[pass_].slice.offset != plan_.passes[pass_ - 1].slice.offset);
}

void Execution::PrepareInitialEstimates(const std::stop_token& stop_token) {
  for (size_t pass = 0; (pass = pass_ + prepared_count_++) < plan_.passes.size();) {
    PrepareInitialEstimate(plan_.passes[pass], stop_token);
  }
}

model::PendingTiles Execution::GetPendingTiles() const {
  if (evaluation_ && !evaluation_->done()) return evaluation_->GetPendingTiles();
  const Pass& pass = plan_.passes[pass_];
  return model::Evaluation::GetInitialPendingTiles(prior_.shape(), pass.size, pass.problem().task,
                                                   pass.solver->RequiresPullback());
}

absl::Status Execution::Advance(absl::FunctionRef<bool()> should_yield) {
  while (!done() && pending_evaluation() == nullptr) {
    if (step_iterator_) {
      ++*step_iterator_;
    } else {
      step_iterator_ = step_coroutine_.emplace(IterateStep()).begin();
    }
    if (*step_iterator_ == std::default_sentinel) {
      step_iterator_.reset();
      step_coroutine_.reset();
      return RecordStep();
    }
    if (should_yield()) break;
  }
  return absl::OkStatus();
}

tensor::Iterations Execution::IterateStep() {
  using std::ranges::elements_of;
  Pass& pass = plan_.passes[pass_];
  solvers::Solver& solver = *pass.solver;
  if (step_ == 0) co_yield elements_of(StartSolver(pass.slice.Select(plan_.output_image), pass));
  co_yield elements_of(
      IterateRequest(solver.problem(), solver.RequestSolveBefore(step_), prior_.loop_runner()));
  {
    solvers::Solver::Input input = solver.PrepareDenoiserInput(step_);
    model::DenoiseRequest request{.x = std::move(input.x),
                                  .level = input.level,
                                  .mask = std::move(input.mask),
                                  .task = input.task};
    if (solver.RequiresPullback())
      request.cotangent = std::bind_front(&solvers::Solver::Cotangent, &solver);
    model::Evaluation& evaluation =
        evaluation_.emplace(prior_, std::move(request), steps_done_ - pass.step_offset);
    co_yield {};
    const model::Denoised denoised = evaluation.Denoise();
    const at::Tensor pullback = evaluation.Pullback();
    output_checksum_ = evaluation.checksum();
    evaluated_work_ = evaluation.work_done();
    evaluation_.reset();
    solver.UpdateState(step_, denoised, pullback);
  }
  co_yield elements_of(
      IterateRequest(solver.problem(), solver.RequestSolveAfter(step_), prior_.loop_runner()));
}

absl::Status Execution::RecordStep() {
  const Pass& pass = plan_.passes[pass_];
  // A NaN anywhere in the estimate propagates to the residual, even from a masked pixel.
  const at::Tensor residual =
      operators::ComputeResidualRms(*pass.problem().op, pass.problem().y, pass.solver->Estimate());
  const tensor::DeferredHostCopy previous =
      std::exchange(residual_, tensor::DeferredHostCopy(residual + 0 * output_checksum_));
  IncrementStep();
  const bool is_pass_done = step_ == 0;
  if (is_pass_done) {
    plan_.output_image = CompositeEstimate(plan_.output_image, pass, /*in_place=*/true);
  }
  // glibc keeps freed blocks of up to 32 MB resident, so fragmentation would raise the peak.
  constexpr int64_t kMinPixelsToTrimHeap = 2'000'000;
  if (pass.size.area() >= kMinPixelsToTrimHeap) malloc_trim(0);
  if (plan_.saves_fragments && HasFinishedSlice()) {
    const at::Tensor image = pass.slice.Select(plan_.output_image);
    image.copy_(Dequantize(Quantize(image)));
  }
  // Rounding can depend on strides, and a resumed job must round identically.
  for (at::Tensor* tensor : GetStateTensors()) *tensor = tensor->contiguous();
  // Wait only for the previous step, so that a GPU still has this step queued.
  RETURN_IF_ERROR(CheckFinite(previous, steps_done_ - 1));
  if (is_pass_done || residual_.ready()) RETURN_IF_ERROR(CheckFinite(residual_, steps_done_));
  // The residual is 0, since the output image contains the measured pixels unchanged.
  if (is_pass_done && pass.frozen.defined()) residual_ = tensor::DeferredHostCopy(at::zeros({}));
  return absl::OkStatus();
}

absl::Status Execution::FinishStep(const std::stop_token& stop_token) {
  for (const int64_t step = steps_done_; steps_done_ == step && !done();) {
    tensor::ThrowIfStopRequested(stop_token);
    if (model::Evaluation* evaluation = pending_evaluation()) evaluation->Finish();
    RETURN_IF_ERROR(Advance([&] { return stop_token.stop_requested(); }));
  }
  return absl::OkStatus();
}

absl::Status Execution::Finish(const std::stop_token& stop_token) {
  while (!done()) RETURN_IF_ERROR(FinishStep(stop_token));
  return absl::OkStatus();
}

void Execution::IncrementStep() {
  const Pass& pass = plan_.passes[pass_];
  evaluated_work_ = 0;
  work_done_ += pass.step_work;
  ++steps_done_;
  if (++step_ < pass.solver->steps()) return;
  step_ = 0;
  ++pass_;
}

std::vector<at::Tensor*> Execution::GetStateTensors() {
  std::vector<at::Tensor*> state;
  if (step_ > 0) state = plan_.passes[pass_].solver->GetStateTensors();
  if (pass_ > 0) state.insert(state.begin(), &plan_.output_image);
  return state;
}

std::optional<Snapshot> Execution::Save(int64_t max_bytes) {
  if (plan_.saves_fragments) {
    if (done() || !HasFinishedSlice()) return std::nullopt;
    const OutputSlice& slice = plan_.passes[pass_ - 1].slice;
    Snapshot snapshot;
    int64_t offset = slice.offset;
    for (const at::Tensor& values : Quantize(slice.Select(plan_.output_image))
                                        .flatten(1)
                                        .split(max_bytes / (3 * int64_t{sizeof(int16_t)}), 1)) {
      snapshot.fragments.push_back({offset, tensor::DeferredHostCopy(values.contiguous())});
      offset += values.size(1);
    }
    return snapshot;
  }
  const std::vector<at::Tensor*> state = GetStateTensors();
  for (const at::Tensor* tensor : state) max_bytes -= static_cast<int64_t>(tensor->nbytes());
  if (done() || max_bytes < 0) return std::nullopt;
  Snapshot snapshot{.step = steps_done_};
  for (const at::Tensor* tensor : state) {
    snapshot.tensors.emplace_back(tensor == &plan_.output_image ? tensor->clone() : *tensor);
  }
  return snapshot;
}

at::Tensor Execution::RenderImage() const {
  if (step_ > 0)
    return CompositeEstimate(plan_.output_image, plan_.passes[pass_], /*in_place=*/false);
  return done() ? plan_.output_image : plan_.output_image.clone();
}

}  // namespace recon::pipeline
