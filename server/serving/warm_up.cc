#include "server/serving/warm_up.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/model/graph_cache.h"
#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/downscale.h"
#include "server/operators/mask.h"
#include "server/pipeline/execution.h"
#include "server/tensor/image_ops.h"

namespace recon::serving {
namespace {

constexpr int64_t kSmallSide = 32;
constexpr int64_t kGpuSide = 256;

absl::Status RunWarmUpJob(const model::Prior& prior, pipeline::JobRequest request) {
  request.sigma = 0.05;
  request.solver.steps = model::GraphCache::kRunsBeforeRecording + 1;
  ASSIGN_OR_RETURN(pipeline::Plan plan, pipeline::PlanJob(request, prior.shape()));
  pipeline::Execution execution(prior, std::move(plan));
  execution.PrepareInitialEstimates();
  return execution.Finish();
}

// Runs a job for each operator, covering the network's forward and backward passes.
absl::Status RunWarmUpJobs(const model::Prior& prior, int64_t side) {
  const at::Tensor y = at::zeros({3, side, side}, prior.device());
  const at::Tensor known_mask = y.new_ones({1, side, side});
  tensor::Crop(known_mask, {side / 4, side / 4, side / 2, side / 2}).zero_();
  ASSIGN_OR_RETURN(const at::Tensor kernel, operators::MakeGaussianKernel(2));
  const auto blur =
      operators::MakeBlur(kernel.to(prior.device()), tensor::GetBounds(y),
                          pipeline::ChooseBoundaryMode(prior.shape(), tensor::GetBounds(y)));
  RETURN_IF_ERROR(RunWarmUpJob(prior, {.y = y, .op = operators::MakeMask(known_mask)}));
  RETURN_IF_ERROR(RunWarmUpJob(prior, {.y = y, .op = blur, .solver = {solvers::DpsOptions{}}}));
  RETURN_IF_ERROR(RunWarmUpJob(
      prior, {.y = tensor::DownsampleArea(y, 2),
              .op = operators::MakeDownscale(2, operators::DownscaleFilter::kBicubic)}));
  return RunWarmUpJob(prior, {.y = y, .op = blur});
}

}  // namespace

absl::StatusOr<double> WarmUpPrior(const model::Prior& prior) {
  const model::PriorShape shape = prior.shape();
  const bool is_gpu = prior.device().is_cuda();
  const int64_t small_side = shape.sample_size > 0 ? shape.sample_size : kSmallSide;
  const int64_t any_size_side = is_gpu ? kGpuSide : 3 * small_side;
  const int64_t large_side = shape.any_size() ? any_size_side : small_side;
  double seconds_per_work = 0;
  // The first run packs the weights, so only the second run's time is returned.
  for (int run = 0; run < 2; ++run) {
    const absl::Time start = absl::Now();
    model::Evaluation evaluation(
        prior,
        {at::zeros({3, large_side, large_side}, prior.device()), model::NoiseLevel::AtTime(0)}, 0);
    evaluation.Finish();
    if (!std::isfinite(evaluation.checksum().item<double>())) {
      return absl::InternalError("the model gives NaN or infinity");
    }
    seconds_per_work = absl::ToDoubleSeconds(absl::Now() - start) / evaluation.work_done();
  }
  if (is_gpu) {
    RETURN_IF_ERROR(RunWarmUpJobs(prior, small_side));
    if (shape.any_size()) RETURN_IF_ERROR(RunWarmUpJobs(prior, large_side));
  }
  return seconds_per_work;
}

}  // namespace recon::serving
