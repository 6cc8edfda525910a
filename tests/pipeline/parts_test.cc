// Pages that are restored in several parts: groups of holes, and the regions of a large image.
#include "common/limits.h"
#include "common/reasons.h"
#include "server/pipeline/execution.h"
#include "server/pipeline/restoration.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"
#include "tests/support/images.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::pipeline {
namespace {

Image MakeRandomImage(int64_t height, int64_t width) {
  return MakeImage(at::randint(100, 156, {3, height, width}, at::kByte));
}

std::pair<Plan, int64_t> PlanAndCountPixels(const RestoreRequest& request,
                                            const model::Prior& prior) {
  int64_t pixel_count = 0;
  const auto reserve = [&](int64_t count) {
    pixel_count += count;
    return absl::OkStatus();
  };
  Plan plan = GetValueOrThrow(Restoration::Prepare(request, prior, reserve, {})).first;
  return {std::move(plan), pixel_count};
}

TEST(PartsTest, DistantSpecksReserveOnlyTheirSurroundings) {
  const MaskDegradation mask{std::vector<Rect>{{100, 100, 4, 4}, {1400, 1900, 4, 4}}};
  EXPECT_EQ(PlanAndCountPixels({{MakeRandomImage(1500, 2000)}, mask}, GaussianPrior()).second,
            2 * 64 * 64);
}

TEST(PartsTest, ReservationIncludesTheMarginOfTheKernel) {
  const BlurDegradation blur{
      estimation::ParametricBlur{estimation::ParametricBlur::Kind::kDefocus, 50}};
  EXPECT_GE(PlanAndCountPixels({{MakeRandomImage(1, 2000)}, blur, 0.01}, GaussianPrior()).second,
            101 * 2100);
}

TEST(PartsTest, OverlappingGroupsChangeExactlyTheDilatedMask) {
  const Image image = MakeRandomImage(200, 400);
  // The bounds of the scratches contain the wide hole.
  const std::vector<Rect> boxes = {
      {30, 40, 1, 90}, {30, 40, 90, 1}, {70, 80, 45, 45}, {197, 396, 3, 4}};
  const RestoreResult result = GetValueOrThrow(
      Restore({{image}, MaskDegradation{.source = boxes, .dilation = 2}}, GaussianPrior()));
  const at::Tensor missing = result.report.missing;
  EXPECT_EQ(tensor::FindBounds(missing), (Rect{28, 38, 172, 362}));
  EXPECT_TRUE((ReadTensor(result.pages.at(0)) != ReadTensor(image)).any(0, true).equal(missing));
}

TEST(PartsTest, DetectionWithNoDamageReturnsTheImage) {
  const Image image = MakeImage(at::full({3, 30, 40}, 90, at::kByte));
  const RestoreResult result = GetValueOrThrow(
      Restore({{image}, MaskDegradation{MaskDegradation::DetectedDamage{}}}, GaussianPrior()));
  EXPECT_FALSE(result.report.missing.any().item<bool>());
  EXPECT_TRUE(ReadTensor(result.pages.at(0)).equal(ReadTensor(image)));
}

TEST(PartsTest, LargeImageHasThePosteriorMeanAcrossItsSplit) {
  const Image image = MakeRandomImage(1100, 2000);
  const RestoreResult result = GetValueOrThrow(
      Restore({.pages = {image}, .noise_std = 0.1}, GaussianPrior({.mean = 0, .variance = 0.04})));
  EXPECT_LT(
      (ReadTensor(result.pages.at(0)) - (ReadTensor(image) + 0.5) / 2).abs().max().item<double>(),
      2e-3);
}

TEST(PartsTest, ResumesIdenticallyFromAnyPrefixOfTheFragments) {
  const GaussianPrior prior;
  const RestoreRequest request{.pages = std::vector(3, MakeRandomImage(300, 400)),
                               .noise_std = 0.1};
  Execution original(prior, PlanAndCountPixels(request, prior).first);
  std::vector<OutputFragment> fragments;
  while (!original.done()) {
    GetValueOrThrow(original.FinishStep());
    fragments.append_range(original.Save(400'000).value_or(Snapshot{}).fragments);
  }
  ASSERT_EQ(fragments.size(), 4);
  const auto expect_resumed_step = [&](const std::vector<size_t>& indices, int64_t step) {
    Snapshot snapshot;
    for (const size_t index : indices) snapshot.fragments.push_back(fragments[index]);
    Execution resumed(prior, PlanAndCountPixels(request, prior).first);
    ABSL_ASSERT_OK(resumed.Resume(snapshot));
    EXPECT_EQ(resumed.steps_done(), step);
    ABSL_ASSERT_OK(resumed.Finish());
    EXPECT_TRUE(resumed.RenderImage().equal(original.RenderImage()));
  };
  expect_resumed_step({0}, 0);
  expect_resumed_step({0, 1, 2}, 1);
  expect_resumed_step({0, 1, 2, 2, 3}, 2);

  Execution with_gap(prior, PlanAndCountPixels(request, prior).first);
  EXPECT_TRUE(
      HasReason(with_gap.Resume({.fragments = {fragments[0], fragments[3]}}), kBadCheckpoint));
}

}  // namespace
}  // namespace recon::pipeline
