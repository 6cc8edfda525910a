#include "server/model/evaluation.h"

#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/reference.h"
#include "server/model/unet_builder.h"
#include "server/model/windows.h"
#include "server/tensor/image_ops.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::model {
namespace {

constexpr PriorShape kShape{32, 8};

std::vector<Rect> ComputeWindows(int64_t height, int64_t width, int64_t phase, int64_t downscale) {
  return kernels::Windows{MakeAttentionWindows(kShape, height, width, {{phase}}), downscale}
      .GetImageWindows(0);
}

TEST(ScheduleTest, MatchesPublishedEndpointsAndInvertsSigma) {
  EXPECT_NEAR(NoiseLevel::AtTime(0).alpha_bar, 0.9999, 1e-12);
  EXPECT_NEAR(NoiseLevel::AtTime(999).alpha_bar, 4.0358e-5, 1e-9);
  for (const double t : {0.0, 0.4, 259.0, 700.25, 999.0}) {
    EXPECT_NEAR(NoiseLevel::AtSigma(NoiseLevel::AtTime(t).sigma()).t, t, 1e-6);
  }
  EXPECT_EQ(NoiseLevel::AtSigma(0).t, 0);
  EXPECT_EQ(NoiseLevel::AtSigma(1e6).t, 999);
}

TEST(TilingTest, TileSizeIsBoundedAndWeightsSumToOne) {
  for (int64_t width = 1; width < 6000; width += width < 600 ? 7 : 131) {
    const Tiling tiling(kShape, width % 2 == 0 ? 9 : 300, width);
    const at::Tensor sum = at::zeros({1, tiling.padded().height, tiling.padded().width});
    for (int64_t i = 0; i < tiling.count(); ++i) {
      const Rect tile = tiling.tile(i);
      ASSERT_LE(std::max(tile.height, tile.width), PriorShape().max_tile_side);
      ASSERT_EQ((tile.y | tile.x | tile.height | tile.width) % 8, 0);
      tensor::Crop(sum, tile).add_(tiling.Weights(i, at::kCPU));
    }
    ASSERT_LT((sum - 1).abs().max().item<float>(), 1e-5) << width;
  }
}

TEST(WindowsTest, PartitionFeatureMapAndShiftWithEachPhase) {
  // The grid offsets follow the R2 sequence: phase / g and phase / g^2 windows, where g^3 = g + 1.
  constexpr double kG = 1.324717957244746;
  const auto compute_first_side = [](double offset) -> int64_t {
    const int64_t side = std::llround(4 * offset) % 4;
    return side == 0 ? 4 : side;
  };
  for (int64_t phase = 0; phase < 50; ++phase) {
    const std::vector<Rect> windows = ComputeWindows(72, 104, phase, 8);
    const at::Tensor covered = at::zeros({1, 9, 13});
    for (const Rect& window : windows) {
      ASSERT_LE(std::max(window.height, window.width), 4);
      tensor::Crop(covered, window).add_(1);
    }
    EXPECT_TRUE(covered.eq(1).all().item<bool>());
    const double y_offset = static_cast<double>(phase) / kG;
    EXPECT_EQ(windows.at(0),
              (Rect{0, 0, compute_first_side(y_offset), compute_first_side(y_offset / kG)}))
        << phase;
    EXPECT_THAT(ComputeWindows(32, 32, phase, 2), testing::ElementsAre(Rect{0, 0, 16, 16}));
  }
}

TEST(EvaluationTest, TilingDoesNotChangePointwisePriorOutput) {
  const GaussianPrior prior;
  const NoiseLevel level =
      NoiseLevel::AtSigma(0.2);  // Equals the prior's std, so denoising halves x - mean.
  const at::Tensor v = at::randn({3, 301, 610});
  Evaluation evaluation(prior, {v * level.signal(), level}, 0);
  evaluation.Finish();
  EXPECT_LT(ComputeRelativeError(evaluation.Denoise().x0, (0.1 + (v - 0.1) / 2).clamp(-1, 1)),
            1e-5);
}

class NetworkEvaluationTest : public testing::TestWithParam<UNetConfig::Family> {};
INSTANTIATE_TEST_SUITE_P(, NetworkEvaluationTest,
                         testing::Values(UNetConfig::Family::kDdpm, UNetConfig::Family::kCompact),
                         [](const auto& info) { return info.index == 0 ? "Ddpm" : "Compact"; });

TEST_P(NetworkEvaluationTest, PullbackIsTheGradientThroughPaddingTilesAndClamp) {
  const UNetConfig config = SmallConfig(GetParam());
  const auto unet =
      GetValueOrThrow(BuildUNet(config, MakeRandomWeights(config, 1), kernels::MakeCpuKernels()));
  for (const int64_t width : {int64_t{1}, int64_t{21}, unet->shape().max_tile_side + 13}) {
    const at::Tensor x = 0.5 * at::randn({3, 10, width}), c = at::randn_like(x);
    const auto run = [&](const at::Tensor& at) {
      Evaluation evaluation(
          *unet, {at, NoiseLevel::AtTime(150), [&](const Denoised&) { return c.alias(); }}, 2);
      evaluation.Finish();
      return evaluation;
    };
    const at::Tensor gradient = run(x).Pullback(), step = 0.003 * gradient / gradient.norm();
    const double change = Dot(run(x + step).Denoise().x0 - run(x - step).Denoise().x0, c) / 2;
    EXPECT_NEAR(change / Dot(gradient, step), 1, 5e-3) << width;
  }
}

// With no output from its layers, the network is the Wiener filter of each patch coefficient.
TEST(EvaluationTest, CompactUNetWithZeroOutputShrinksTheMeanByItsWienerGain) {
  const UNetConfig config = SmallConfig(UNetConfig::Family::kCompact);
  StateDict weights = MakeRandomWeights(config, 1);
  weights["output.conv.weight"].zero_();
  const auto unet = GetValueOrThrow(BuildUNet(config, weights, kernels::MakeCpuKernels()));
  constexpr double kMeanCoefficientStd = 1.6;
  for (const double sigma : {0.02, 1.6, 20.0}) {
    const NoiseLevel level = NoiseLevel::AtSigma(sigma);
    Evaluation evaluation(*unet, {at::full({3, 9, 14}, 0.5 * level.signal()), level}, 0);
    evaluation.Finish();
    const double gain = 1 / (1 + std::pow(sigma / kMeanCoefficientStd, 2));
    EXPECT_LT(ComputeRelativeError(evaluation.Denoise().x0, at::full({3, 9, 14}, 0.5 * gain)),
              1e-4);
  }
}

TEST(EvaluationTest, OnlyCameraDenoisingUsesTheSecondNetworkAndHasItsOwnBatchKey) {
  UNetConfig config = SmallConfig(UNetConfig::Family::kCompact);
  config.camera_denoiser_stages = config.stages;
  config.camera_denoiser_stages.back().block_count += 1;
  StateDict weights = MakeRandomWeights(config, 1);
  const auto original = GetValueOrThrow(BuildUNet(config, weights, kernels::MakeCpuKernels()));
  weights["camera_denoiser.output.conv.weight"] = -weights["camera_denoiser.output.conv.weight"];
  const auto modified = GetValueOrThrow(BuildUNet(config, weights, kernels::MakeCpuKernels()));

  const at::Tensor x = 0.2 * at::randn({3, 8, 8});
  const auto make_evaluation = [&](const Prior& prior, const DenoiseTask& task) {
    return Evaluation(prior, {.x = x, .level = NoiseLevel::AtSigma(0.1), .task = task}, 0);
  };
  const auto denoise = [&](const Prior& prior, const DenoiseTask& task) {
    Evaluation evaluation = make_evaluation(prior, task);
    evaluation.Finish();
    return evaluation.Denoise().x0;
  };
  const DenoiseTask denoising{.is_camera_noise = true};
  EXPECT_FALSE(denoise(*original, denoising).equal(denoise(*modified, denoising)));
  for (const DenoiseTask& task : {DenoiseTask{}, {.is_blur = true, .is_camera_noise = true}}) {
    EXPECT_TRUE(denoise(*original, task).equal(denoise(*modified, task)));
    EXPECT_NE(make_evaluation(*original, task).GetPendingTiles().key,
              make_evaluation(*original, denoising).GetPendingTiles().key);
  }
}

TEST_P(NetworkEvaluationTest, BatchWithDifferentNoiseLevelsAndMasksMatchesUnbatchedResults) {
  const UNetConfig config = SmallConfig(GetParam());
  const auto unet = GetValueOrThrow(
      BuildUNet(config, MakeRandomWeights(config, 1), kernels::MakeReferenceKernels(at::kCPU)));
  for (const int64_t width : {40, 700}) {
    const at::Tensor x = 0.5 * at::randn({2, 3, 8, width}), c = at::randn_like(x);
    const auto make = [&](int i) {
      return Evaluation(*unet,
                        {x[i], NoiseLevel::AtTime(150 + 99 * i), [=](auto&) { return c[i]; },
                         i == 0 ? at::Tensor() : x[0].narrow(0, 0, 1).sign()},
                        i);
    };
    std::array batched = {make(0), make(1)};
    for (int calls = width > unet->shape().max_tile_side ? 2 : 1; calls > 0; --calls) {
      const int64_t tiles = batched[0].GetPendingTiles().tile_count;
      Evaluation::Run(std::array<Evaluation::BatchSlice, 2>{
          {{&batched.front(), tiles}, {&batched.back(), tiles}}});
    }
    for (const int i : {0, 1}) {
      Evaluation unbatched = make(i);
      unbatched.Finish();
      ASSERT_TRUE(batched[i].done());
      EXPECT_EQ(batched[i].work_done(),
                Evaluation::EstimateWork(unet->shape(), {0, 0, 8, width}, true));
      EXPECT_LT(ComputeRelativeError(batched[i].Denoise().x0, unbatched.Denoise().x0), 1e-4);
      EXPECT_LT(ComputeRelativeError(batched[i].Pullback(), unbatched.Pullback()), 1e-4);
    }
  }
}

}  // namespace
}  // namespace recon::model
