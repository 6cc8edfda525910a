// Tests multi-page files, value ranges and transparency through the service.
#include "server/tensor/image_ops.h"
#include "tests/support/images.h"
#include "tests/support/replica.h"
#include "tests/support/testing.h"

namespace recon::rpc {
namespace {

constexpr int64_t kSide = 40;
enum class Task : std::uint8_t { kDenoise, kDeblur, kUpscale, kUpscaleRegion, kInpaint };
constexpr std::array kTasks = {Task::kDenoise, Task::kDeblur, Task::kUpscale, Task::kUpscaleRegion,
                               Task::kInpaint};
constexpr Rect kBox{14, 4, 10, 12};

void SetBox(v1::Box& box, const Rect& rect) {
  box.set_y(rect.y);
  box.set_x(rect.x);
  box.set_height(rect.height);
  box.set_width(rect.width);
}

Request MakeRequest(Task task, const std::string& file, v1::Format format = v1::FORMAT_TIFF) {
  Request request;
  request.mutable_image()->set_file(file);
  request.set_format(format);
  request.set_seed(1);
  v1::Degradation& degradation = *request.mutable_degradation();
  degradation.mutable_noise_only();
  if (task == Task::kDeblur) degradation.mutable_blur()->set_gaussian_std(1);
  if (task == Task::kInpaint) SetBox(*degradation.mutable_mask()->mutable_box(), kBox);
  if (task == Task::kUpscale || task == Task::kUpscaleRegion) {
    degradation.mutable_downscale()->set_factor(2);
  }
  if (task == Task::kUpscaleRegion) SetBox(*request.mutable_region(), kBox);
  return request;
}

// Returns a noisy sinusoidal pattern whose values reach both 0 and 1.
at::Tensor MakeScene(int64_t channels = 3, int64_t side = kSide) {
  const at::Tensor wave = (at::arange(side) / 5.0).sin();
  return (0.5 + 0.52 * at::outer(wave, wave) + 0.03 * at::randn({channels, side, side}))
      .clamp(0, 1);
}

at::Tensor Quantize(const at::Tensor& values, double white_level) {
  return (values * white_level)
      .round()
      .to(at::kInt)
      .to(white_level == 255 ? at::kByte : at::kUInt16);
}

// bool [1, H, W]
at::Tensor MakeDisc() {
  const at::Tensor offsets = at::arange(kSide) - 20;
  return at::hypot(offsets * 1.0, offsets.unsqueeze(1) * 1.0).unsqueeze(0) < 12.5;
}

std::string EncodeWithAlpha(const at::Tensor& colors, const at::Tensor& alpha) {
  return GetValueOrThrow(
      MakeImage(Quantize(at::cat({colors, alpha}), 255)).Encode(ImageFormat::kPng));
}

double GetMaxError(const at::Tensor& actual, const at::Tensor& expected) {
  return (actual - expected).abs().max().item<double>();
}

class InputFilesTest : public testing::Test {
 protected:
  absl::StatusOr<Client::Restored> Run(const Request& request) const {
    return replica_.client.Reconstruct(request);
  }
  Image Restore(const Request& request) const {
    return GetValueOrThrow(DecodeImage(GetValueOrThrow(Run(request)).image));
  }

  Replica replica_;
};

TEST_F(InputFilesTest, EachPageMatchesSinglePageResult) {
  const std::vector pages = {Quantize(MakeScene(), 255), Quantize(MakeScene(1), 4095),
                             Quantize(MakeScene(), 255)};
  for (const Task task : kTasks) {
    const Client::Restored stack = GetValueOrThrow(Run(MakeRequest(task, EncodeTiff(pages))));
    const std::vector<Image> outputs = GetValueOrThrow(Image::DecodePages(stack.image));
    EXPECT_EQ(stack.result.page_count(), 3);
    ASSERT_EQ(outputs.size(), 3);
    for (size_t i = 0; i < 3; ++i) {
      const Image single_page_output = Restore(MakeRequest(task, EncodeTiff({pages[i]})));
      EXPECT_TRUE(ReadTensor(outputs[i]).equal(ReadTensor(single_page_output)))
          << static_cast<int>(task) << i;
    }
  }
}

TEST_F(InputFilesTest, RejectsStackWithSinglePageFormatOrMaskOnMixedSizes) {
  const std::string file = EncodeTiff({MakeScene(), MakeScene(3, 30)});
  EXPECT_THAT(Run(MakeRequest(Task::kDenoise, file, v1::FORMAT_PNG)), IsInvalid("has 2 pages"));
  EXPECT_THAT(Run(MakeRequest(Task::kInpaint, file)), IsInvalid("pages of equal size"));
  const auto outputs = GetValueOrThrow(
      Image::DecodePages(GetValueOrThrow(Run(MakeRequest(Task::kDenoise, file))).image));
  EXPECT_EQ(outputs.at(1).bounds().width, 30);
}

TEST_F(InputFilesTest, ResultIsInvariantToSignificantBitCount) {
  const at::Tensor scene = MakeScene();
  for (const Task task : kTasks) {
    const at::Tensor expected =
        ReadTensor(Restore(MakeRequest(task, EncodeTiff({Quantize(scene, 65535)}))));
    for (const double white_level : {1023, 4095}) {
      const Image output = Restore(MakeRequest(task, EncodeTiff({Quantize(scene, white_level)})));
      EXPECT_LT(ComputeRelativeError(ReadTensor(output) * 65535 / white_level, expected), 0.01)
          << static_cast<int>(task) << " " << white_level;
    }
  }
}

TEST_F(InputFilesTest, ResultIsInvariantToFloatScaleAndOffset) {
  const at::Tensor scene = MakeScene();
  const Client::Restored expected =
      GetValueOrThrow(Run(MakeRequest(Task::kDenoise, EncodeTiff({scene}))));
  for (const auto& [scale, offset] : {std::pair(255.0, 0.0), {2, -1}, {20, 280}, {1e-9, 0}}) {
    Request request = MakeRequest(Task::kDenoise, EncodeTiff({scene * scale + offset}));
    const Client::Restored actual = GetValueOrThrow(Run(request));
    EXPECT_LT(GetMaxError((ReadTensor(GetValueOrThrow(DecodeImage(actual.image))) - offset) / scale,
                          ReadTensor(GetValueOrThrow(DecodeImage(expected.image)))),
              1e-3)
        << scale;
    EXPECT_NEAR(actual.result.noise() / scale, expected.result.noise(), 1e-4) << scale;
    request.mutable_degradation()->set_noise(actual.result.noise());
    EXPECT_TRUE(GetValueOrThrow(Run(request)).image == actual.image) << scale;
  }
}

TEST_F(InputFilesTest, HotPixelIsPreservedAndExcludedFromValueRange) {
  const at::Tensor scene = MakeScene();
  const at::Tensor expected = ReadTensor(Restore(MakeRequest(Task::kDenoise, EncodeTiff({scene}))));
  tensor::Crop(scene, {0, 0, 1, 1}).fill_(1000);
  const at::Tensor actual = ReadTensor(Restore(MakeRequest(Task::kDenoise, EncodeTiff({scene}))));
  EXPECT_NEAR(actual[0][0][0].item<float>(), 1000, 1);
  EXPECT_LT(GetMaxError(actual.slice(1, 8), expected.slice(1, 8)), 0.005);
}

TEST_F(InputFilesTest, RejectsFormatOrNoiseIncompatibleWithValueRange) {
  const std::string ten_bits = EncodeTiff({Quantize(MakeScene(), 1023)});
  EXPECT_THAT(Run(MakeRequest(Task::kDenoise, EncodeTiff({4 * MakeScene()}), v1::FORMAT_PNG)),
              IsInvalid("from 0 to 4"));
  EXPECT_THAT(Run(MakeRequest(Task::kDenoise, ten_bits, v1::FORMAT_JPEG)), IsInvalid("4 levels"));
  Request request = MakeRequest(Task::kDenoise, ten_bits, v1::FORMAT_PNG);
  ABSL_EXPECT_OK(Run(request));
  request.mutable_degradation()->set_noise(0.03);
  EXPECT_THAT(Run(request), IsInvalid("value range is 1023"));
}

TEST_F(InputFilesTest, TransparentPixelColorsDoNotAffectOutputOrPreviews) {
  const at::Tensor disc = MakeDisc();
  const at::Tensor scene = MakeScene();
  for (const Task task : kTasks) {
    std::vector<std::string> outputs;
    for (const at::Tensor& hidden : {at::zeros_like(scene), at::rand_like(scene)}) {
      Request request =
          MakeRequest(task, EncodeWithAlpha(scene.where(disc, hidden), disc), v1::FORMAT_NPY);
      request.set_preview_every(1);
      std::string preview;
      const auto keep_last_preview = [&](const v1::ReconstructResponse& update) {
        if (!update.progress().preview_jpeg().empty()) preview = update.progress().preview_jpeg();
        return absl::OkStatus();
      };
      outputs.push_back(
          GetValueOrThrow(replica_.client.Reconstruct(request, keep_last_preview)).image);
      // The transparent corner is composited on white. The tolerance is for JPEG ringing.
      const at::Tensor corner =
          tensor::Crop(ReadTensor(GetValueOrThrow(DecodeImage(preview))), {0, 0, 7, 7});
      EXPECT_LT(GetMaxError(corner, at::ones_like(corner)), 0.03);
    }
    EXPECT_TRUE(outputs[0] == outputs[1]) << static_cast<int>(task);
  }
}

TEST_F(InputFilesTest, InpaintsAlphaFromSurroundingOutline) {
  const at::Tensor disc = MakeDisc().to(at::kFloat);
  const at::Tensor alpha = disc.clone();
  tensor::Crop(alpha, kBox).uniform_();
  const Image output = Restore(MakeRequest(Task::kInpaint, EncodeWithAlpha(MakeScene(), alpha)));
  const at::Tensor error = (ReadTensor(output.ExtractAlpha()) - disc).abs();
  EXPECT_LT(tensor::Crop(error, kBox).mean().item<float>(), 0.1);
  EXPECT_EQ(tensor::Crop(error, {kBox.y, 12, kBox.height, 4}).max().item<float>(), 0);
  tensor::Crop(error, kBox).zero_();
  EXPECT_EQ(error.max().item<float>(), 0);
}

TEST_F(InputFilesTest, MaskFromAlphaNeverRevealsUnfilledPixels) {
  const at::Tensor disc = MakeDisc().to(at::kFloat);
  Request request = MakeRequest(Task::kInpaint, EncodeWithAlpha(MakeScene(), disc));
  request.mutable_degradation()->mutable_mask()->mutable_transparent();
  EXPECT_FALSE(Restore(request).has_alpha());
  SetBox(*request.mutable_region(), kBox);
  tensor::Crop(disc, kBox).fill_(1);
  EXPECT_TRUE(ReadTensor(Restore(request).ExtractAlpha()).equal(disc));
  request.mutable_degradation()->mutable_mask()->set_invert(true);
  EXPECT_THAT(Run(request), IsInvalid("pixels with alpha 0"));
}

TEST_F(InputFilesTest, SharpJpegIsNotReencoded) {
  const std::string file = GetValueOrThrow(
      MakeImage(Quantize(at::rand({3, 64, 64}), 255)).Encode(ImageFormat::kJpeg, 98));
  Request request = MakeRequest(Task::kDeblur, file, v1::FORMAT_JPEG);
  request.mutable_degradation()->mutable_blur()->Clear();
  EXPECT_TRUE(GetValueOrThrow(Run(request)).image == file);
}

TEST_F(InputFilesTest, UsesSpecifiedBlurAndOnlyReportsSuggestedBlur) {
  v1::DegradeRequest degrade;
  // The power spectrum of `scene` is proportional to 1 / frequency^2, as in a photograph.
  const at::Tensor frequency = at::hypot(at::fft_fftfreq(128).unsqueeze(1), at::fft_rfftfreq(128));
  const at::Tensor scene =
      at::fft_irfft2(at::fft_rfft2(at::randn({1, 128, 128})) / (frequency + 0.005));
  degrade.mutable_image()->set_file(EncodeTiff({0.5 + 0.12 * scene / scene.std()}));
  degrade.mutable_degradation()->mutable_blur()->set_gaussian_std(1.5);
  degrade.mutable_degradation()->set_noise(0.005);
  degrade.set_seed(1);
  Request request =
      MakeRequest(Task::kDeblur, GetValueOrThrow(replica_.client.Degrade(degrade)).image);
  request.mutable_degradation()->mutable_blur()->set_gaussian_std(1.9);
  const Client::Restored restored = GetValueOrThrow(Run(request));
  EXPECT_NEAR(restored.result.suggested_blur().gaussian_std(), 1.5, 0.15);
  EXPECT_FALSE(restored.result.has_estimated_blur());
  // If the request specifies the noise, nothing is estimated.
  request.mutable_degradation()->set_noise(restored.result.noise());
  *request.mutable_solver() = restored.result.solver();
  EXPECT_TRUE(GetValueOrThrow(Run(request)).image == restored.image);
}

}  // namespace
}  // namespace recon::rpc
