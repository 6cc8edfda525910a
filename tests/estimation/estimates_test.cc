#include "server/estimation/blur_choice.h"
#include "server/estimation/kernel_fit.h"
#include "server/estimation/noise_estimate.h"
#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/pipeline/degradation_estimator.h"
#include "server/rpc/images.h"
#include "server/tensor/image_ops.h"
#include "tests/support/images.h"
#include "tests/support/scenes.h"
#include "tests/support/testing.h"

namespace recon::estimation {
namespace {

using Kind = ParametricBlur::Kind;

TEST(NoiseEstimateTest, IgnoresTextureAndClippedAreas) {
  for (const double noise : {0.005, 0.02, 0.08}) {
    const at::Tensor image =
        MakeDeadLeavesImage() + 0.05 * at::randn({1, 256, 256}) + noise * at::randn({3, 256, 256});
    tensor::Crop(image, {0, 0, 150, 256}).fill_(1);
    EXPECT_NEAR(EstimateIndependentNoise(image) / noise, 1, 0.05) << noise;
  }
}

TEST(NoiseEstimateTest, EstimatesNoiseCorrelatedAcrossChannels) {
  const at::Tensor scene = MakeDeadLeavesImage();
  tensor::Crop(scene, {0, 0, 128, 256}).fill_(0.6);
  const at::Tensor image = (scene + 0.03 * at::randn({1, 256, 256})).expand({3, -1, -1});
  EXPECT_NEAR(EstimateBrightnessNoise(image), 0.03, 0.003);
}

// Returns [channel_count, 256, 256] noise with a standard deviation of 1 and a grain of 3 pixels.
at::Tensor MakeGrain(int64_t channel_count) {
  return 3 * at::avg_pool2d(at::randn({channel_count, 258, 258}), 3, 1);
}

TEST(NoiseEstimateTest, DistinguishesWhiteNoiseFromGrain) {
  const at::Tensor scene = MakeDeadLeavesImage();
  tensor::Crop(scene, {0, 0, 128, 256}).fill_(0.6);
  for (const int64_t channel_count : {1, 3}) {
    const at::Tensor white = at::randn({channel_count, 256, 256});
    const NoiseEstimate white_estimate = EstimateNoise(scene + 0.03 * white);
    EXPECT_TRUE(white_estimate.is_white) << channel_count;
    EXPECT_NEAR(white_estimate.white_std, 0.03, 0.003) << channel_count;
    for (const int64_t grain_channel_count : {int64_t{1}, channel_count}) {
      const NoiseEstimate estimate =
          EstimateNoise(scene + 0.03 * MakeGrain(grain_channel_count) + 0.003 * white);
      EXPECT_FALSE(estimate.is_white) << channel_count << " " << grain_channel_count;
      EXPECT_NEAR(estimate.level, 0.03, 0.004) << channel_count << " " << grain_channel_count;
    }
  }
}

TEST(NoiseEstimateTest, LevelIgnoresGradientsAndClippedOrConstantBorders) {
  const at::Tensor ramp = at::linspace(0.2, 0.8, 256);
  for (const double border : {0.0, 0.06, 0.96, 1.0}) {
    const at::Tensor image = ramp + 0.01 * MakeGrain(3);
    tensor::Crop(image, {0, 0, 150, 256}).fill_(border);
    EXPECT_NEAR(EstimateNoiseLevel(image), 0.01, 0.002) << border;
  }
}

TEST(NoiseEstimateTest, IsZeroForConstantImageOfAnySize) {
  for (const int64_t side : {1, 2, 5, 6, 16, 24}) {
    const at::Tensor image = at::zeros({3, side, 40});
    EXPECT_EQ(EstimateIndependentNoise(image), 0) << side;
    EXPECT_EQ(EstimateBrightnessNoise(image), 0) << side;
    EXPECT_EQ(EstimateNoise(image).level, 0) << side;
  }
}

TEST(NoiseEstimateTest, EstimatesUniformNoiseFromSixPixelsPerSideAndIsZeroBelow) {
  for (const int64_t side : {1, 2, 5, 6, 16, 24}) {
    const at::Tensor image = at::rand({1, side, side});
    const double expected = side < 6 ? 0 : 1 / std::sqrt(12.0);
    // With few patches per covariance dimension, the estimate is biased low.
    const double tolerance = (side == 6 ? 0.5 : 0.25) * expected;
    EXPECT_NEAR(EstimateIndependentNoise(image), expected, tolerance) << side;
    EXPECT_NEAR(EstimateBrightnessNoise(image), expected, tolerance) << side;
  }
}

TEST(BlurEstimateTest, EstimatesKindSizeAndAngle) {
  const at::Tensor scene = MakeDeadLeavesImage();
  const auto expect_estimate = [&](const absl::StatusOr<at::Tensor>& kernel,
                                   ParametricBlur expected) {
    const BlurChoice choice = ChooseBlur({BlurScene(scene, GetValueOrThrow(kernel)), 0.003});
    ASSERT_TRUE(std::holds_alternative<ParametricBlur>(choice)) << expected.size;
    const auto& actual = std::get<ParametricBlur>(choice);
    EXPECT_EQ(actual.kind, expected.kind) << expected.size;
    EXPECT_NEAR(actual.size / expected.size, 1, 0.12) << expected.size;
    EXPECT_NEAR(actual.degrees, expected.degrees, 3) << expected.size;
  };
  expect_estimate(operators::MakeGaussianKernel(1.8), {Kind::kGaussian, 1.8});
  expect_estimate(operators::MakeDefocusKernel(4), {Kind::kDefocus, 4});
  expect_estimate(operators::MakeMotionKernel(11, 35), {Kind::kMotion, 11, 35});
  expect_estimate(operators::MakeMotionKernel(36, 120), {Kind::kMotion, 36, 120});
}

TEST(BlurEstimateTest, CorrectsOnlyInaccurateParameters) {
  const at::Tensor scene = MakeDeadLeavesImage();
  const at::Tensor y =
      operators::MakeBlur(GetValueOrThrow(operators::MakeMotionKernel(11, 20)),
                          tensor::GetBounds(scene), operators::BoundaryMode::kMirrored)
          ->Apply(scene);
  const GreyImage image{y + 0.005 * at::randn_like(y), 0.005};
  EXPECT_FALSE(CorrectBlur(image, {Kind::kMotion, 11, 20}));
  const ParametricBlur actual =
      CorrectBlur(image, {Kind::kMotion, 12, 25}).value_or(ParametricBlur{});
  EXPECT_NEAR(actual.size, 11, 0.4);
  EXPECT_NEAR(actual.degrees, 20, 2);
}

TEST(BlurEstimateTest, FindsNoBlurInSharpConstantOrNoiseImage) {
  const auto is_sharp = [](const GreyImage& image) {
    return std::holds_alternative<NoBlur>(ChooseBlur(image));
  };
  EXPECT_TRUE(is_sharp({MakeDeadLeavesImage(), 0.001}));
  EXPECT_TRUE(is_sharp({at::ones({1, 64, 70}), 0.001}));
  EXPECT_TRUE(is_sharp({at::zeros({1, 700, 64}), 0.001}));
  EXPECT_TRUE(is_sharp({0.1 * at::randn({1, 128, 128}), 0.1}));
}

TEST(BlurEstimateTest, FindsNoBlurInSharpSubjectOnSoftBackground) {
  const at::Tensor scene = MakeDeadLeavesImage();
  const at::Tensor image = BlurScene(scene, GetValueOrThrow(operators::MakeDefocusKernel(6)));
  const Rect subject{80, 80, 100, 100};
  tensor::Crop(image, subject).copy_(tensor::Crop(scene, subject));
  EXPECT_TRUE(std::holds_alternative<NoBlur>(ChooseBlur({image, 0.003})));
}

// Returns the maximum normalized cross-correlation over all translations.
double ComputeKernelSimilarity(const at::Tensor& a, const at::Tensor& b) {
  const std::array grid = {a.size(0) + b.size(0), a.size(1) + b.size(1)};
  const at::Tensor correlations =
      at::fft_irfft2(at::fft_rfft2(a, grid) * at::fft_rfft2(b, grid).conj(), grid);
  return (correlations.max() / (a.norm() * b.norm())).item<double>();
}

TEST(BlurEstimateTest, EstimatesCameraShakeOfUnknownSize) {
  for (const auto& [image_side, kernel_side] : {std::pair(256, 21), {900, 81}}) {
    const at::Tensor expected = MakeShakeKernel(kernel_side);
    const BlurChoice choice =
        ChooseBlur({BlurScene(MakeDeadLeavesImage(image_side), expected), 0.003});
    ASSERT_TRUE(std::holds_alternative<at::Tensor>(choice)) << kernel_side;
    const auto& actual = std::get<at::Tensor>(choice);
    EXPECT_GT(ComputeKernelSimilarity(actual, expected), 0.75) << kernel_side;
    EXPECT_LT(ComputeKernelSimilarity(actual.flip({0, 1}), expected), 0.6) << kernel_side;
    EXPECT_NEAR(ComputeKernelStd(actual) / ComputeKernelStd(expected), 1, 0.15) << kernel_side;
  }
}

TEST(BlurEstimateTest, DetectsOnlyARotatedKernel) {
  const at::Tensor kernel = MakeShakeKernel(20);
  const GreyImage image{BlurScene(MakeDeadLeavesImage(), kernel), 0.003};
  EXPECT_FALSE(FitsBetterRotated(image, kernel));
  EXPECT_TRUE(FitsBetterRotated(image, kernel.flip({0, 1})));
}

TEST(BlurEstimateTest, EstimatesTheGammaOfTheBlurredLight) {
  const at::Tensor kernel = MakeShakeKernel(21);
  const at::Tensor scene = 1.8 * MakeDeadLeavesImage() - 0.4;
  const auto blur =
      operators::MakeBlur(kernel, tensor::GetBounds(scene), operators::BoundaryMode::kMirrored);
  for (const double gamma : {1.0, 2.2}) {
    const at::Tensor y =
        blur->Apply(scene.pow(gamma)).pow(1 / gamma) + 0.003 * at::randn_like(scene);
    EXPECT_EQ(EstimateGamma({y, 0.003}, kernel), gamma);
  }
}

TEST(BlurEstimateTest, StopsWhenCancelled) {
  const std::stop_source stop_source;
  stop_source.request_stop();
  EXPECT_THROW(ChooseBlur({MakeDeadLeavesImage(), 0.001}, stop_source.get_token()),
               tensor::OperationCancelled);
}

TEST(BlurEstimateTest, HighQualityJpegNoiseCausesNoCorrection) {
  const at::Tensor leaves = MakeDeadLeavesImage();
  for (const double size : {1.2, 1.5}) {
    const auto blur =
        operators::MakeBlur(GetValueOrThrow(operators::MakeGaussianKernel(size)),
                            tensor::GetBounds(leaves), operators::BoundaryMode::kMirrored);
    const ParametricBlur specified_blur{ParametricBlur::Kind::kGaussian, size};
    for (const double texture_std : {0.0, 0.05}) {
      const at::Tensor blurred =
          blur->Apply(0.4 + 0.6 * leaves + texture_std * at::randn_like(leaves));
      const Image noisy(tensor::ToPixels(blurred + 0.01 * at::randn({3, 256, 256})));
      const Image input_image =
          GetValueOrThrow(DecodeImage(GetValueOrThrow(noisy.Encode(ImageFormat::kJpeg, 95))));
      EXPECT_FALSE(pipeline::DegradationEstimator(input_image, input_image.bounds(), {},
                                                  /*is_blurred=*/true, {})
                       .SuggestBlur({specified_blur}))
          << size << " " << texture_std;
    }
  }
}

}  // namespace
}  // namespace recon::estimation
