// The defaults with the real models, on crops of scikit-image's sample photos: astronaut (NASA,
// public domain), chelsea (Stefan van der Walt, CC0) and coffee (Rachel Michetti, CC0).
#include <ranges>

#include "common/files.h"
#include "server/app/load_model.h"
#include "server/image_metrics/psnr_ssim.h"
#include "server/pipeline/degrade.h"
#include "server/pipeline/restoration.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/pixels.h"
#include "tests/support/images.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

using BlurKind = estimation::ParametricBlur::Kind;

// In dB. It allows for the network's precision, which depends on the CPU.
constexpr double kTolerance = 0.2;
// Rounding can change which offsets a graph cut selects.
constexpr double kGraphCutTolerance = 1.2;
constexpr int kJpegQuality = 85;

struct QualityCase {
  std::string name;
  pipeline::Degradation degradation;
  double noise_std = 0;
  bool is_blind = false;  // Whether the request omits the blur. It always omits the noise.
  ImageFormat format = ImageFormat::kPng;
  // As measured with each model. The cases use the crops in rotation.
  double photo_psnr = 0;
  double general_psnr = 0;
  double tolerance = kTolerance;
};

std::vector<QualityCase> ListCases() {
  const pipeline::BlurDegradation gaussian{estimation::ParametricBlur{BlurKind::kGaussian, 2}};
  const pipeline::BlurDegradation defocus{estimation::ParametricBlur{BlurKind::kDefocus, 4}};
  const pipeline::BlurDegradation motion{estimation::ParametricBlur{BlurKind::kMotion, 11, 30}};
  constexpr ImageFormat kPng = ImageFormat::kPng;
  constexpr ImageFormat kJpeg = ImageFormat::kJpeg;
  return {
      {"given Gaussian blur", gaussian, 0.01, false, kPng, 29.49, 29.69},
      {"given motion blur in a JPEG", motion, 0.01, false, kJpeg, 29.03, 28.66},
      {"blind Gaussian blur in a JPEG", gaussian, 0.01, true, kJpeg, 24.26, 24.03},
      {"blind defocus", defocus, 0.01, true, kPng, 30.42, 30.39},
      {"blind motion blur", motion, 0.01, true, kPng, 30.63, 30.66},
      {"noise", pipeline::NoiseOnly{}, 0.06, false, kPng, 33.20, 32.80},
      {"noise in a JPEG", pipeline::NoiseOnly{}, 0.04, false, kJpeg, 33.27, 32.14},
      {"downscale", pipeline::DownscaleDegradation{2}, 0, false, kPng, 31.87, 31.82},
      {"missing pixels", pipeline::MaskDegradation{pipeline::MaskDegradation::RandomPixels{0.7, 1}},
       0, false, kPng, 26.91, 26.76},
      {"missing box", pipeline::MaskDegradation{Rect{40, 30, 16, 60}}, 0, false, kPng, 31.08, 31.44,
       kGraphCutTolerance},
  };
}

Image ReadSample(const std::string& name, const Rect& crop) {
  const std::string file = GetValueOrThrow(ReadFile(RECON_SOURCE_DIR "/.cache/samples/" + name));
  return GetValueOrThrow(DecodeImage(file)).CropTo(crop);
}

Image EncodeAndDecode(const Image& image, ImageFormat format) {
  return GetValueOrThrow(DecodeImage(GetValueOrThrow(image.Encode(format, kJpegQuality))));
}

double MeasurePsnr(const QualityCase& test_case, const Image& clean, const model::Prior& prior) {
  const pipeline::DegradeResult degraded = GetValueOrThrow(pipeline::Degrade(
      {.pages = {clean}, .degradation = test_case.degradation, .noise_std = test_case.noise_std}));
  const pipeline::RestoreRequest request{
      .pages = {EncodeAndDecode(degraded.pages.at(0), test_case.format)},
      .degradation = test_case.is_blind ? pipeline::BlurDegradation{} : test_case.degradation};
  const Image restored = EncodeAndDecode(
      GetValueOrThrow(pipeline::Restore(request, prior)).pages.at(0), ImageFormat::kPng);
  return image_metrics::ComputePsnr(tensor::ToTensor(restored.Read(clean.bounds())),
                                    tensor::ToTensor(clean.Read(clean.bounds())));
}

// One test runs all cases, so that the model is loaded once.
void ExpectMeasuredPsnr(const std::string& model_name, double QualityCase::* expected_psnr) {
  const app::Model model = GetValueOrThrow(app::LoadModel({.model = model_name, .device = "cpu"}));
  const std::vector<Image> crops = {ReadSample("astronaut.png", {60, 160, 128, 128}),
                                    ReadSample("chelsea.png", {70, 120, 128, 128}),
                                    ReadSample("coffee.png", {200, 280, 128, 128})};
  const std::vector<QualityCase> cases = ListCases();
  for (const auto& [index, test_case] : std::views::enumerate(cases)) {
    const double psnr = MeasurePsnr(test_case, crops[index % std::ssize(crops)], *model.prior);
    // A gain fails too, so that the expected value follows it.
    EXPECT_NEAR(psnr, test_case.*expected_psnr, test_case.tolerance) << test_case.name;
  }
}

TEST(RestorationQualityTest, PhotoReachesItsMeasuredPsnr) {
  ExpectMeasuredPsnr("photo", &QualityCase::photo_psnr);
}

TEST(RestorationQualityTest, GeneralReachesItsMeasuredPsnr) {
  ExpectMeasuredPsnr("general", &QualityCase::general_psnr);
}

double ComputePsnr(const Image& image, const at::Tensor& reference) {
  return image_metrics::ComputePsnr(ReadTensor(image).clamp(0, 1), reference);
}

class RealDamageTest : public testing::Test {
 protected:
  // Returns the result for `input`, which is rounded to 8 bits, with the default settings.
  Image Restore(const at::Tensor& input, pipeline::Degradation degradation = {}) const {
    const Image page = MakeImage((255 * input).round().clamp(0, 255).to(at::kByte));
    return GetValueOrThrow(
               pipeline::Restore({.pages = {page}, .degradation = std::move(degradation)},
                                 *model_.prior))
        .pages.at(0);
  }

  const app::Model model_ = GetValueOrThrow(app::LoadModel({.device = "cpu"}));
  const at::Tensor photo_ = ReadTensor(ReadSample("astronaut.png", {20, 120, 256, 256}));
};

TEST_F(RealDamageTest, DenoisingRemovesCorrelatedNoise) {
  const at::Tensor grain = 0.033 * 3 * at::avg_pool2d(at::randn({3, 258, 258}), 3, 1);
  const at::Tensor noisy = (photo_ + grain).clamp(0, 1);
  EXPECT_GT(ComputePsnr(Restore(noisy), photo_), image_metrics::ComputePsnr(noisy, photo_) + 3);
}

TEST_F(RealDamageTest, DenoisingHardlyChangesACleanPhoto) {
  EXPECT_GT(ComputePsnr(Restore(photo_), photo_), 39);
}

TEST_F(RealDamageTest, UpscalingAnAliasedPhotoIsNoWorseThanBicubic) {
  const at::Tensor small = photo_.slice(1, 1, 256, 2).slice(2, 1, 256, 2);
  EXPECT_GT(ComputePsnr(Restore(small, pipeline::DownscaleDegradation{2}), photo_),
            image_metrics::ComputePsnr(tensor::Resize(small, 256, 256).clamp(0, 1), photo_));
}

}  // namespace
}  // namespace recon
