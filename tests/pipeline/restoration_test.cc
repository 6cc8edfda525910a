// The pipeline in process, without a server or a protobuf message.
#include "server/pipeline/restoration.h"

#include "server/pipeline/degrade.h"
#include "server/solvers/registry.h"
#include "server/tensor/pixels.h"
#include "tests/support/images.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::pipeline {
namespace {

using absl_testing::StatusIs;

at::Tensor ReadValues(const Image& image) { return tensor::ToTensor(image.Read(image.bounds())); }

TEST(RestoreTest, DenoisingGivesThePosteriorMeanOfAGaussianPrior) {
  const GaussianPrior prior({.mean = 0, .variance = 0.04});
  const at::Tensor noisy = (0.5 + 0.1 * at::randn({3, 40, 50})).clamp(0, 1);
  const RestoreResult result = GetValueOrThrow(
      Restore({.pages = {Image(tensor::ToPixels(noisy))}, .noise_std = 0.1}, prior));
  // On -1..1 the noise has the prior's variance, so the mean lies halfway.
  EXPECT_LT((ReadValues(result.pages.at(0)) - (noisy + 0.5) / 2).abs().max().item<double>(), 2e-3);
  EXPECT_EQ(result.report.solver.method.transform(solvers::GetSolverName), "admm");
}

TEST(RestoreTest, ReportedParametersReproduceResult) {
  const GaussianPrior prior;
  const Degradation blur = BlurDegradation{estimation::ParametricBlur{.size = 1.5}};
  const DegradeResult degraded = GetValueOrThrow(
      Degrade({.pages = {Image(tensor::ToPixels(0.4 + 0.2 * at::rand({3, 40, 50})))},
               .degradation = blur,
               .noise_std = 0.02}));
  RestoreRequest request{.pages = degraded.pages, .degradation = blur};
  const RestoreResult first = GetValueOrThrow(Restore(request, prior));
  EXPECT_NEAR(first.report.noise_std, 0.02, 0.004);
  request.solver = first.report.solver;
  request.noise_std = first.report.noise_std;
  EXPECT_TRUE(ReadValues(GetValueOrThrow(Restore(request, prior)).pages.at(0))
                  .equal(ReadValues(first.pages.at(0))));
}

Image MakeGrainyImage() {
  return Image(tensor::ToPixels(0.5 + 0.1 * at::avg_pool2d(at::randn({3, 66, 66}), 3, 1)));
}

TEST(RestoreTest, NoiseModelIsCameraForGrainUnlessTheNoiseIsGiven) {
  const Image grainy = MakeGrainyImage();
  const auto get_noise_model = [&](const RestoreRequest& request) {
    return GetValueOrThrow(Restore(request, GaussianPrior())).report.solver.noise_model;
  };
  EXPECT_EQ(get_noise_model({.pages = {grainy}}), solvers::NoiseModel::kCamera);
  EXPECT_EQ(get_noise_model({.pages = {grainy}, .noise_std = 0.03}), solvers::NoiseModel::kWhite);
  // This prior would remove texture as noise.
  EXPECT_EQ(get_noise_model({.pages = {grainy}, .degradation = DownscaleDegradation{}}),
            solvers::NoiseModel::kWhite);
}

TEST(RestoreTest, DenoisingDependsOnPixelsAndNotOnFileFormat) {
  const Image jpeg = GetValueOrThrow(
      DecodeImage(GetValueOrThrow(MakeGrainyImage().Encode(ImageFormat::kJpeg, 60))));
  const Image png = GetValueOrThrow(DecodeImage(GetValueOrThrow(jpeg.Encode(ImageFormat::kPng))));
  const auto denoise = [](const Image& image) {
    return ReadValues(GetValueOrThrow(Restore({.pages = {image}}, GaussianPrior())).pages.at(0));
  };
  EXPECT_TRUE(denoise(jpeg).equal(denoise(png)));
}

TEST(RestoreTest, StrengthBlendsBelowOneAndScalesTheNoiseAboveOne) {
  const GaussianPrior prior({.mean = 0, .variance = 0.04});
  const at::Tensor noisy = (0.5 + 0.1 * at::randn({3, 40, 50})).clamp(0, 1);
  // The Wiener gain is 1/2 at the given noise, and 1/5 at twice the noise.
  for (const auto [strength, gain] : {std::pair(0.0, 1.0), {0.5, 0.75}, {1, 0.5}, {2, 0.2}}) {
    const RestoreResult result = GetValueOrThrow(Restore({.pages = {Image(tensor::ToPixels(noisy))},
                                                          .noise_std = 0.1,
                                                          .solver = {.strength = strength}},
                                                         prior));
    const at::Tensor error = ReadValues(result.pages.at(0)) - (0.5 + gain * (noisy - 0.5));
    EXPECT_LT(error.abs().max().item<double>(), 2e-3) << strength;
    EXPECT_NEAR(result.residual, 0.1 * (1 - gain), 0.003) << strength;
    EXPECT_EQ(result.report.noise_std, 0.1) << strength;
  }
}

TEST(RestoreTest, RejectsOptionsThatAreOutOfRangeOrDoNotApply) {
  const auto restore = [](Degradation degradation, const solvers::SolverOptions& solver) {
    return Restore(
        {.pages = {MakeGrainyImage()}, .degradation = std::move(degradation), .solver = solver},
        GaussianPrior());
  };
  for (const double strength : {-0.1, 4.1, std::nan("")}) {
    EXPECT_THAT(restore(NoiseOnly{}, {.strength = strength}), IsInvalid("0 to 4 is accepted"));
  }
  EXPECT_THAT(restore(NoiseOnly{}, {.gamma = 2}), IsInvalid("only to deblurring"));
  EXPECT_THAT(restore(BlurDegradation{}, {.gamma = 0.5}), IsInvalid("1 to 3 is accepted"));
  EXPECT_THAT(restore(DownscaleDegradation{}, {.strength = 1}), IsInvalid("only to denoising"));
  EXPECT_THAT(
      restore(MaskDegradation{Rect{0, 0, 4, 4}}, {.noise_model = solvers::NoiseModel::kCamera}),
      IsInvalid("solver.noise_model: is camera"));
}

TEST(RestoreTest, UpscalingADrawingAddsNoHaloOrBorder) {
  const at::Tensor drawing = at::full({3, 40, 40}, 0.9);
  drawing.select(1, 20).fill_(0.25);
  const at::Tensor upscaled =
      ReadValues(GetValueOrThrow(Restore({.pages = {Image(tensor::ToPixels(drawing))},
                                          .degradation = DownscaleDegradation{4}},
                                         GaussianPrior()))
                     .pages.at(0));
  EXPECT_LT(upscaled.max().item<double>(), 0.9 + 2.1 / 255);
  EXPECT_GT(upscaled.min().item<double>(), 0.25 - 2.1 / 255);
  EXPECT_GT(upscaled.slice(1, 0, 70).min().item<double>(), 0.9 - 2.1 / 255);
}

TEST(RestoreTest, ReturnsCancelledAfterAStopRequest) {
  std::stop_source stop_source;
  stop_source.request_stop();
  EXPECT_THAT(Restore({.pages = {Image(tensor::ToPixels(at::rand({3, 8, 8})))}}, GaussianPrior(),
                      stop_source.get_token()),
              StatusIs(absl::StatusCode::kCancelled));
}

TEST(RestoreTest, RejectsARequestWithoutPages) {
  EXPECT_THAT(Restore({}, GaussianPrior()), IsInvalid("image: is not set"));
}

}  // namespace
}  // namespace recon::pipeline
