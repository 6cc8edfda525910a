#include "server/pipeline/execution.h"

#include "common/reasons.h"
#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/downscale.h"
#include "server/operators/identity.h"
#include "server/operators/mask.h"
#include "server/solvers/registry.h"
#include "server/tensor/image_ops.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::pipeline {
namespace {

std::vector<JobRequest> MakeRequests() {
  const at::Tensor y = 0.3 * at::randn({3, 75, 131}), known_mask = at::ones({1, 75, 131});
  tensor::Crop(known_mask, {10, 10, 45, 50}).zero_();
  tensor::Crop(known_mask, {60, 120, 3, 3}).zero_();
  const at::Tensor kernel = GetValueOrThrow(operators::MakeGaussianKernel(1)),
                   grey = y[0].expand({3, -1, -1});
  return {{y, operators::MakeMask(known_mask)},
          {y, operators::MakeMask(known_mask), 0.05},
          {(4 * y).clamp(-1, 1),
           operators::MakeBlur(kernel, tensor::GetBounds(y), operators::BoundaryMode::kOpen), 0.02,
           kernel},
          {grey, std::make_shared<operators::Identity>(), 0.1},
          {tensor::DownsampleArea(y, 3),
           operators::MakeDownscale(3, operators::DownscaleFilter::kBicubic)}};
}

TEST(ExecutionTest, ResumingAtAnyStepIsBitIdenticalForEverySolver) {
  const GaussianPrior prior({.shared = 0.1, .sample_size = 32});
  for (JobRequest request : MakeRequests()) {
    for (const solvers::SolverMethod& method : solvers::ListSolverMethods()) {
      if (solvers::GetSolverName(method) == "guided_fill" && !request.op->is_mask()) continue;
      request.solver = {.method = method, .steps = 3};
      const auto uninterrupted = PrepareExecution(PlanOrThrow(request, prior), prior);
      std::vector<Snapshot> snapshots;
      while (!uninterrupted->done()) {
        GetValueOrThrow(uninterrupted->FinishStep());
        if (const auto snapshot = uninterrupted->Save(INT64_MAX)) snapshots.push_back(*snapshot);
      }
      ASSERT_EQ(snapshots.size(), uninterrupted->steps_done() - 1);
      for (const Snapshot& snapshot : snapshots) {
        Execution resumed(prior, PlanOrThrow(request, prior));
        GetValueOrThrow(resumed.Resume(snapshot));
        resumed.PrepareInitialEstimates();
        GetValueOrThrow(resumed.Finish());
        EXPECT_TRUE(resumed.RenderImage().equal(uninterrupted->RenderImage()))
            << solvers::GetSolverName(method) << snapshot.step;
        EXPECT_DOUBLE_EQ(resumed.work_done(), uninterrupted->work_done());
      }
    }
  }
}

TEST(ExecutionTest, PausingAfterEveryIterationIsBitIdenticalAndWorkIsMonotonic) {
  const GaussianPrior prior({.shared = 0.1, .sample_size = 32});
  int64_t total_pause_count = 0;
  for (JobRequest request : MakeRequests()) {
    for (const std::optional<solvers::SolverMethod>& method :
         {std::optional<solvers::SolverMethod>(), {solvers::DiffpirOptions{}}}) {
      request.solver = {.method = method, .steps = 3};
      const auto execution = PrepareExecution(PlanOrThrow(request, prior), prior);
      int64_t pause_count = 0;
      while (!execution->done()) {
        const double previous_work = execution->work_done();
        const int64_t previous_step = execution->steps_done();
        GetValueOrThrow(execution->Advance([] { return true; }));
        if (model::Evaluation* evaluation = execution->pending_evaluation()) {
          evaluation->Finish();
        } else if (execution->steps_done() == previous_step) {
          ++pause_count;
        }
        ASSERT_GE(execution->work_done(), previous_work * (1 - 1e-12));
      }
      const auto uninterrupted = PrepareExecution(PlanOrThrow(request, prior), prior);
      int64_t yield_point_count = 0;
      while (!uninterrupted->done()) {
        ABSL_ASSERT_OK(uninterrupted->Advance([&] {
          ++yield_point_count;
          return false;
        }));
        if (model::Evaluation* evaluation = uninterrupted->pending_evaluation())
          evaluation->Finish();
      }
      EXPECT_TRUE(execution->RenderImage().equal(uninterrupted->RenderImage()));
      // One yield point per step is the network evaluation, and all others are pauses.
      EXPECT_EQ(pause_count, yield_point_count - uninterrupted->steps_done());
      total_pause_count += pause_count;
    }
  }
  // The blur request alone has 2 solvers x 3 steps, each with a conjugate gradient solve of several
  // iterations.
  EXPECT_GT(total_pause_count, 20);
}

TEST(ExecutionTest, ResumeRejectsInvalidSnapshotsAndSaveEnforcesMaxBytes) {
  const GaussianPrior prior;
  const JobRequest request{.y = at::zeros({3, 4, 5}),
                           .op = std::make_shared<operators::Identity>(),
                           .solver = {solvers::DiffpirOptions{}}};
  const auto resume = [&](int64_t step, const std::vector<tensor::DeferredHostCopy>& tensors) {
    return Execution(prior, PlanOrThrow(request, prior)).Resume({step, tensors});
  };
  const tensor::DeferredHostCopy valid_tensor(at::zeros({60}));
  ABSL_EXPECT_OK(resume(19, {valid_tensor}));
  for (const absl::Status& status : {resume(0, {valid_tensor}), resume(20, {valid_tensor}),
                                     resume(1, {}), resume(1, {valid_tensor, valid_tensor}),
                                     resume(1, {tensor::DeferredHostCopy(at::zeros({59}))}),
                                     resume(1, {tensor::DeferredHostCopy(at::full({60}, NAN))})}) {
    EXPECT_TRUE(HasReason(status, kBadCheckpoint)) << status;
  }

  const auto execution = PrepareExecution(PlanOrThrow(request, prior), prior);
  GetValueOrThrow(execution->FinishStep());
  EXPECT_TRUE(execution->Save(240).has_value());
  EXPECT_FALSE(execution->Save(239).has_value());
}

}  // namespace
}  // namespace recon::pipeline
