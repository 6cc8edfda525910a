#include "server/pipeline/plan.h"

#include "server/inpainting/patch_matching.h"
#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/mask.h"
#include "server/pipeline/linear_light.h"
#include "server/solvers/registry.h"
#include "server/tensor/image_ops.h"
#include "tests/support/priors.h"
#include "tests/support/scenes.h"
#include "tests/support/testing.h"

namespace recon::pipeline {
namespace {

JobRequest MakeInpaintingRequest(const at::Tensor& known_mask) {
  return {.y = at::rand({3, known_mask.size(1), known_mask.size(2)}) - 0.5,
          .op = operators::MakeMask(known_mask)};
}

at::Tensor MakeMaskWithHole(int64_t height, int64_t width, const Rect& hole) {
  const at::Tensor known_mask = at::ones({1, height, width});
  tensor::Crop(known_mask, hole).zero_();
  return known_mask;
}

TEST(PlanTest, DefaultSolverDependsOnMaskShape) {
  const GaussianPrior prior;
  const auto get_default_solver = [&](const at::Tensor& known_mask) {
    return PlanOrThrow(MakeInpaintingRequest(known_mask), prior)
        .solver.method.transform(solvers::GetSolverName);
  };
  for (const double missing : {0.02, 0.33, 0.9}) {
    const at::Tensor scattered = (at::rand({1, 96, 96}) > missing).to(at::kFloat);
    EXPECT_EQ(get_default_solver(scattered), "admm");
    EXPECT_EQ(get_default_solver(scattered * MakeMaskWithHole(96, 96, {10, 10, 32, 32})),
              "guided_fill");
  }
  EXPECT_EQ(get_default_solver(MakeMaskWithHole(96, 96, {40, 0, 1, 96})), "guided_fill");
  EXPECT_EQ(get_default_solver(MakeMaskWithHole(300, 300, {0, 0, 1, 1}) *
                               MakeMaskWithHole(300, 300, {290, 290, 1, 1})),
            "guided_fill");
}

TEST(PlanTest, WideHoleIsFilledAtACoarseAndAtFullScaleInLocalCrop) {
  const Plan plan = PlanOrThrow(
      MakeInpaintingRequest(MakeMaskWithHole(900, 1200, {400, 500, 120, 130})), GaussianPrior());
  std::vector<int64_t> scales;
  scales.reserve(plan.passes.size());
  for (const Pass& pass : plan.passes) scales.push_back(pass.scale);
  EXPECT_THAT(scales, testing::ElementsAre(4, 1));
  EXPECT_EQ(plan.passes.back().crop, (Rect{376, 476, 168, 178}));
}

TEST(PlanTest, WorkScalesWithHoleAreaAndEachMissingPixelIsFilledOnce) {
  const at::Tensor known_mask = MakeMaskWithHole(2000, 2000, {100, 1500, 70, 90}) *
                                MakeMaskWithHole(2000, 2000, {1900, 0, 5, 5});
  known_mask[0].diagonal().zero_();
  const Plan plan = PlanOrThrow(MakeInpaintingRequest(known_mask), GaussianPrior());
  const at::Tensor filled = at::zeros_like(known_mask);
  int64_t pixels = 0;
  for (const Pass& pass : plan.passes) {
    if (pass.initializer != Pass::Initializer::kOffsetFill)
      tensor::Crop(filled, pass.crop).add_(pass.frozen.logical_not());
    pixels += pass.problem().y[0].numel();
  }
  EXPECT_TRUE(filled.equal(1 - known_mask));
  EXPECT_LT(pixels, known_mask.numel() / 8);
  EXPECT_EQ(std::ranges::count(plan.passes, 4, &Pass::scale), 1);
}

TEST(PlanTest, EverySolverPreservesKnownPixelsAndIgnoresHoleValues) {
  const GaussianPrior prior;
  const at::Tensor known_mask = MakeMaskWithHole(101, 130, {0, 30, 50, 61});
  for (const solvers::SolverMethod& method : solvers::ListSolverMethods()) {
    JobRequest request = MakeInpaintingRequest(known_mask);
    request.solver = {.method = method, .steps = 3};
    const at::Tensor result = RunPlan(PlanOrThrow(request, prior), prior);
    EXPECT_TRUE((result * known_mask).equal(request.y * known_mask))
        << solvers::GetSolverName(method);
    request.y = request.y + (1 - known_mask);
    EXPECT_TRUE(RunPlan(PlanOrThrow(request, prior), prior).equal(result))
        << solvers::GetSolverName(method);
  }
}

TEST(PatchMatchingTest, RestoresStripeContrastOnlyInWideHole) {
  const at::Tensor stripes = (at::arange(60) % 4 < 2).to(at::kFloat).expand({3, 60, 60}) - 0.5;
  const at::Tensor narrow = MakeMaskWithHole(60, 60, {3, 0, 2, 60}),
                   known_mask = narrow * MakeMaskWithHole(60, 60, {20, 20, 20, 20});
  const at::Tensor initial_fill = stripes * (0.3 + 0.7 * known_mask);
  EXPECT_LT(ComputeRelativeError(inpainting::RefineByPatchMatching(initial_fill, known_mask),
                                 stripes * (0.3 + 0.7 * narrow)),
            0.08);
}

TEST(LinearLightTest, RemovesTheStreakOfALightAndKeepsInRangeWhite) {
  const at::Tensor kernel = GetValueOrThrow(operators::MakeMotionKernel(11, 30));
  const auto blur = operators::MakeBlur(kernel, {0, 0, 40, 500}, operators::BoundaryMode::kOpen);
  const at::Tensor scene = blur->ComputeInitialEstimate(at::full({3, 40, 500}, -0.8)).clone();
  tensor::Crop(scene, {10, 20, 20, 30}).fill_(1);
  tensor::Crop(scene, {20, 460, 4, 4}).fill_(10);
  const at::Tensor y = blur->Apply(scene).clamp(-1, 1);
  const at::Tensor expected = blur->Apply(scene.clamp(-1, 1));
  const at::Tensor actual = LinearizeMeasurement(kernel, y, 1, 0.01);
  EXPECT_TRUE(actual.slice(2, 0, 100).equal(y.slice(2, 0, 100)));
  EXPECT_LT((actual - expected).norm().item<double>(), 0.4 * (y - expected).norm().item<double>());
}

TEST(LinearLightTest, ConvertsABlurOfLinearLightToABlurOfEncodedValues) {
  const at::Tensor kernel = MakeShakeKernel(15);
  const at::Tensor scene = 2 * MakeDeadLeavesImage(128) - 0.5;
  const auto blur =
      operators::MakeBlur(kernel, tensor::GetBounds(scene), operators::BoundaryMode::kMirrored);
  const at::Tensor y = 2 * blur->Apply(scene.pow(2.2)).pow(1 / 2.2) - 1;
  const at::Tensor expected = 2 * blur->Apply(scene) - 1;
  const at::Tensor actual = LinearizeMeasurement(kernel, y, 2.2, 0.01);
  EXPECT_LT((actual - expected).norm().item<double>(), 0.4 * (y - expected).norm().item<double>());
}

TEST(PlanTest, KnownPixelsAreDenoisedWhenSigmaIsPositive) {
  const GaussianPrior prior({.mean = 0, .variance = 0.01});
  JobRequest request = MakeInpaintingRequest(MakeMaskWithHole(64, 64, {4, 4, 8, 8}));
  request.sigma = 0.1;
  const Rect distant_rect{32, 32, 32, 32};
  EXPECT_LT(
      ComputeRelativeError(tensor::Crop(RunPlan(PlanOrThrow(request, prior), prior), distant_rect),
                           tensor::Crop(request.y, distant_rect) / 2),
      1e-4);
}

TEST(PlanTest, FinalProgressEqualsPlannedWorkAtAnySize) {
  const GaussianPrior prior;
  for (const auto& [height, width] : {std::pair(1, 2), {2, 301}, {33, 17}, {300, 310}}) {
    JobRequest blur = MakeInpaintingRequest(
                   MakeMaskWithHole(height, width, {0, 0, height, width / 2})),
               hole = blur;
    blur.op = operators::MakeBlur(GetValueOrThrow(operators::MakeGaussianKernel(1)),
                                  tensor::GetBounds(blur.y), operators::BoundaryMode::kOpen);
    blur.sigma = 0.1;
    for (const JobRequest& request : {blur, hole}) {
      Execution execution(prior, PlanOrThrow(request, prior));
      execution.PrepareInitialEstimates();
      GetValueOrThrow(execution.Finish());
      EXPECT_EQ(execution.steps_done(), execution.plan().steps());
      EXPECT_DOUBLE_EQ(execution.work_done(), execution.plan().work());
      EXPECT_EQ(execution.RenderImage().sizes(), request.y.sizes());
    }
  }
}

TEST(PlanTest, SamplersStartFromPureNoiseOnlyAtTheTrainingSize) {
  const GaussianPrior prior({.sample_size = 32});
  for (const auto& [side, t0] : {std::pair(32, 1.0), {64, 0.26}}) {
    JobRequest request = MakeInpaintingRequest(MakeMaskWithHole(side, side, {0, 0, 8, 8}));
    request.solver.method = solvers::DpsOptions{};
    EXPECT_EQ(std::get<solvers::DpsOptions>(
                  PlanOrThrow(request, prior).solver.method.value_or(solvers::DpsOptions{}))
                  .t0,
              t0);
  }
}

TEST(PlanTest, FixedSizePriorRejectsOtherSizesAndSuggestsGeneralModel) {
  EXPECT_THAT(PlanJob(MakeInpaintingRequest(MakeMaskWithHole(64, 60, {0, 0, 8, 8})), {256, 32}),
              IsInvalid("60x64; this server's model accepts only 256x256 (--model photo"));
}

}  // namespace
}  // namespace recon::pipeline
