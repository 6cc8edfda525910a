// Tests the responses of each RPC.
#include "common/image/image.h"
#include "server/solvers/registry.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"
#include "tests/support/images.h"
#include "tests/support/replica.h"
#include "tests/support/scenes.h"
#include "tests/support/testing.h"

namespace recon::rpc {
namespace {

using absl::StatusCode;
using absl_testing::StatusIs;
using testing::HasSubstr;

Pixels DecodePixels(const std::string& file) {
  const Image image = GetValueOrThrow(DecodeImage(file));
  return image.Read(image.bounds());
}

void SetBox(v1::Box& box, const Rect& rect) {
  box.set_y(rect.y);
  box.set_x(rect.x);
  box.set_height(rect.height);
  box.set_width(rect.width);
}

at::Tensor ParseFloats(std::string bytes) {
  return at::from_blob(bytes.data(), {std::ssize(bytes) / 4}).clone();
}

class ServiceTest : public testing::Test {
 protected:
  Replica replica_;
  GatedPrior& prior_ = replica_.prior;
  const Client& client_ = replica_.client;
};

TEST_F(ServiceTest, StreamsProgressWithPreviewsInOrder) {
  Request request = MakeDeblurRequest(20, 1);
  request.set_preview_every(1);
  std::vector<uint32_t> steps;
  prior_.Close();
  prior_.Allow(1);
  const auto restored =
      GetValueOrThrow(client_.Reconstruct(request, [&](const v1::ReconstructResponse& update) {
        if (update.progress().preview_jpeg().empty()) return absl::OkStatus();
        EXPECT_EQ(DecodePixels(update.progress().preview_jpeg()).width, 20);
        steps.push_back(update.progress().step());
        prior_.Allow(std::ssize(steps) + 1);
        return absl::OkStatus();
      }));
  EXPECT_THAT(steps, testing::ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(DecodePixels(restored.image).channels, 1);
}

TEST_F(ServiceTest, ReportedSettingsReproduceResultForEverySolver) {
  for (const solvers::SolverMethod& method : solvers::ListSolverMethods()) {
    Request request = MakeDeblurRequest();
    request.mutable_degradation()->mutable_mask()->mutable_random()->set_fraction(0.4);
    request.mutable_solver()->set_steps(5);
    const auto* method_field =
        v1::Solver::descriptor()->FindFieldByName(solvers::GetSolverName(method));
    v1::Solver::GetReflection()->MutableMessage(request.mutable_solver(), method_field);
    const auto first = GetValueOrThrow(client_.Reconstruct(request));
    EXPECT_EQ(first.result.solver().method_case(), request.solver().method_case());
    EXPECT_EQ(first.result.solver().steps(), 5);
    // Every option is reported. Each is in a oneof, which is synthetic for an optional field.
    const auto& options =
        v1::Solver::GetReflection()->GetMessage(first.result.solver(), method_field);
    for (int i = 0; i < options.GetDescriptor()->oneof_decl_count(); ++i) {
      const auto* oneof = options.GetDescriptor()->oneof_decl(i);
      EXPECT_TRUE(options.GetReflection()->HasOneof(options, oneof)) << oneof->full_name();
    }
    *request.mutable_solver() = first.result.solver();
    request.set_seed(first.result.seed());
    EXPECT_TRUE(GetValueOrThrow(client_.Reconstruct(request)).image == first.image)
        << solvers::GetSolverName(method);
  }
}

TEST_F(ServiceTest, ReportedSettingsReproduceDenoisingOfCameraNoise) {
  Request request;
  *request.mutable_image() =
      MakeTensorImage(at::avg_pool2d(at::rand({3, 66, 66}), 3, 1).permute({1, 2, 0}).contiguous());
  request.mutable_degradation()->mutable_noise_only();
  request.mutable_solver()->set_strength(0.7);
  const auto first = GetValueOrThrow(client_.Reconstruct(request));
  EXPECT_EQ(first.result.solver().noise_model(), v1::NOISE_MODEL_CAMERA);
  EXPECT_FALSE(first.result.misfit());
  *request.mutable_solver() = first.result.solver();
  request.mutable_degradation()->set_noise(first.result.noise());
  EXPECT_TRUE(GetValueOrThrow(client_.Reconstruct(request)).image == first.image);
  request.clear_solver();
  EXPECT_EQ(GetValueOrThrow(client_.Reconstruct(request)).result.solver().noise_model(),
            v1::NOISE_MODEL_WHITE);
}

TEST_F(ServiceTest, EstimatedKernelReproducesResult) {
  Request request;
  *request.mutable_image() = MakeTensorImage(
      BlurScene(MakeDeadLeavesImage(), MakeShakeKernel(21)).permute({1, 2, 0}).contiguous());
  request.mutable_degradation()->mutable_blur();
  request.set_format(v1::FORMAT_FLOAT32);
  const auto first = GetValueOrThrow(client_.Reconstruct(request));
  ASSERT_TRUE(first.result.estimated_blur().has_kernel());
  *request.mutable_degradation()->mutable_blur() = first.result.estimated_blur();
  request.mutable_degradation()->set_noise(first.result.noise());
  *request.mutable_solver() = first.result.solver();
  EXPECT_TRUE(GetValueOrThrow(client_.Reconstruct(request)).image == first.image);
}

TEST_F(ServiceTest, ResultOverFourMebibytesReachesDefaultClient) {
  const at::Tensor image = at::rand({700, 700, 3});
  Request request;
  *request.mutable_image() = MakeTensorImage(image);
  v1::Box& box = *request.mutable_degradation()->mutable_mask()->mutable_box();
  box.set_width(4);
  box.set_height(1);
  request.set_format(v1::FORMAT_FLOAT32);
  EXPECT_TRUE(ParseFloats(GetValueOrThrow(client_.Reconstruct(request)).image)
                  .slice(0, 12)
                  .equal(image.flatten().slice(0, 12)));
}

TEST_F(ServiceTest, RegionLimitsModifiedPixelsAndTileCount) {
  const at::Tensor image = at::rand({400, 600, 3});
  Request request = MakeDeblurRequest();
  *request.mutable_image() = MakeTensorImage(image);
  request.mutable_degradation()->set_noise(0.02);
  request.set_format(v1::FORMAT_FLOAT32);
  const auto run = [&] {
    return ParseFloats(GetValueOrThrow(client_.Reconstruct(request)).image)
        .view({400, 600, 3})
        .permute({2, 0, 1});
  };
  const at::Tensor full_output = run();
  const Rect region{0, 300, 50, 70}, inner{0, 308, 42, 54};
  SetBox(*request.mutable_region(), region);
  const int64_t initial_tile_count = prior_.call_count();
  const at::Tensor region_output = run(),
                   changed = (region_output != image.permute({2, 0, 1})).any(0, true);
  EXPECT_EQ(prior_.call_count() - initial_tile_count, 6);
  EXPECT_EQ(tensor::FindBounds(changed), region);
  EXPECT_LT(
      ComputeRelativeError(tensor::Crop(region_output, inner), tensor::Crop(full_output, inner)),
      0.01);
}

TEST_F(ServiceTest, InpaintsOnlyMaskedPixelsInsideRegion) {
  Request request = MakeDeblurRequest(200);
  request.set_format(v1::FORMAT_FLOAT32);
  v1::Mask& mask = *request.mutable_degradation()->mutable_mask();
  SetBox(*mask.mutable_box(), {150, 10, 4, 180});
  SetBox(*request.mutable_region(), {100, 120, 100, 30});
  const at::Tensor input_values = at::tensor(std::vector(request.image().tensor().values().begin(),
                                                         request.image().tensor().values().end()));
  const at::Tensor changed =
      ParseFloats(GetValueOrThrow(client_.Reconstruct(request)).image) != input_values;
  EXPECT_EQ(tensor::FindBounds(changed.view({1, 200, 200, 3}).any(3)), (Rect{150, 120, 4, 30}));
  SetBox(*request.mutable_region(), {0, 0, 9, 9});
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("contains no missing pixel"));
  mask.set_invert(true);
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("margin contain no known pixel"));
}

TEST_F(ServiceTest, ReturnsInputUnchangedWhenNoBlurIsDetected) {
  Request request = MakeDeblurRequest(64);
  request.mutable_degradation()->mutable_blur()->Clear();
  request.set_format(v1::FORMAT_FLOAT32);
  const auto restored = GetValueOrThrow(client_.Reconstruct(request));
  EXPECT_TRUE(restored.result.already_sharp());
  const auto& values = request.image().tensor().values();
  EXPECT_TRUE(
      ParseFloats(restored.image).equal(at::tensor(std::vector(values.begin(), values.end()))));
  *request.mutable_image() = MakeDeblurRequest(63).image();
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("64 pixels per side"));
}

TEST_F(ServiceTest, InvalidRequestErrorNamesFieldAndServerKeepsServing) {
  const auto expect_invalid = [&](const std::string& message,
                                  const std::function<void(Request&)>& corrupt_request) {
    Request request = MakeDeblurRequest();
    corrupt_request(request);
    EXPECT_THAT(client_.Reconstruct(request), IsInvalid(message));
  };
  const auto get_mask = [](Request& r) { return r.mutable_degradation()->mutable_mask(); };
  const auto get_blur = [](Request& r) { return r.mutable_degradation()->mutable_blur(); };
  expect_invalid("image: is not set", [](Request& r) { r.clear_image(); });
  expect_invalid("image: is not an image (5 bytes",
                 [](Request& r) { r.mutable_image()->set_file("hello"); });
  expect_invalid("image: has 1200 values",
                 [](Request& r) { r.mutable_image()->mutable_tensor()->set_width(21); });
  expect_invalid("image: is 4294967295x20",
                 [](Request& r) { r.mutable_image()->mutable_tensor()->set_width(UINT32_MAX); });
  expect_invalid("to 255, and the output format represents only 0..1",
                 [](Request& r) { r.mutable_image()->mutable_tensor()->set_values(0, 255); });
  expect_invalid("degradation: has no operator", [](Request& r) { r.clear_degradation(); });
  expect_invalid("degradation.noise: is 25",
                 [](Request& r) { r.mutable_degradation()->set_noise(25); });
  expect_invalid(
      "degradation.mask.image: is 9x8; it must have the image's size, 20x20",
      [&](Request& r) { *get_mask(r)->mutable_image() = MakeTensorImage(at::ones({8, 9, 1})); });
  expect_invalid("marks every pixel", [&](Request& r) {
    *get_mask(r)->mutable_image() = MakeTensorImage(at::ones({20, 20, 1}));
  });
  expect_invalid("degradation.mask.box: is 21x0",
                 [&](Request& r) { get_mask(r)->mutable_box()->set_width(21); });
  expect_invalid("degradation.blur.kernel: contains NaN", [&](Request& r) {
    *get_blur(r)->mutable_kernel() = MakeTensorImage(at::full({3, 3, 1}, NAN));
  });
  expect_invalid("degradation.blur.kernel_file: line 1",
                 [&](Request& r) { get_blur(r)->set_kernel_file("1,nan"); });
  expect_invalid("steps is 4000000000; 1 to 10000",
                 [](Request& r) { r.mutable_solver()->set_steps(4'000'000'000); });
  expect_invalid("t0 is nan", [](Request& r) { r.mutable_solver()->mutable_dps()->set_t0(NAN); });
  expect_invalid("not a mask",
                 [](Request& r) { r.mutable_solver()->mutable_sdedit()->set_masked(true); });
  expect_invalid("format: is 99", [](Request& r) { r.set_format(static_cast<v1::Format>(99)); });
  ABSL_EXPECT_OK(client_.Reconstruct(MakeDeblurRequest()));
}

TEST_F(ServiceTest, DegradeAddsRequestedNoiseAndReturnsMask) {
  v1::DegradeRequest request;
  *request.mutable_image() = MakeTensorImage(at::ones({100, 100, 1}));
  request.mutable_degradation()->mutable_mask()->mutable_random()->set_fraction(0.3);
  request.mutable_degradation()->set_noise(0.05);
  request.set_format(v1::FORMAT_FLOAT32);
  request.set_seed(1);
  const auto degraded = GetValueOrThrow(client_.Degrade(request));
  const at::Tensor y = ParseFloats(degraded.image),
                   missing = at::tensor(DecodePixels(degraded.mask).values) > 0.5;
  EXPECT_NEAR(missing.sum().item<double>(), 3000, 150);
  EXPECT_FALSE(y.masked_select(missing).any().item<bool>());
  EXPECT_NEAR(y.masked_select(~missing).std().item<double>(), 0.05, 0.002);
}

TEST_F(ServiceTest, UpscalingMultipliesTheSizeAndDegradeDividesIt) {
  Request request = MakeDeblurRequest(11, 1);
  request.mutable_degradation()->mutable_downscale()->set_factor(3);
  const auto restored = GetValueOrThrow(client_.Reconstruct(request));
  EXPECT_EQ(restored.result.shape().width(), 33);
  EXPECT_EQ(DecodePixels(restored.image).values.size(), 33 * 33);
  v1::DegradeRequest degrade;
  *degrade.mutable_image() = request.image();
  *degrade.mutable_degradation() = request.degradation();
  EXPECT_EQ(GetValueOrThrow(client_.Degrade(degrade)).result.shape().height(), 3);

  request.mutable_solver()->mutable_guided_fill();
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("not a mask"));
  *request.mutable_image() = MakeTensorImage(at::zeros({1, 6000, 1}));
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("the result: is 18000x3"));
  request.mutable_degradation()->mutable_downscale()->set_factor(0);
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("factor: is 0"));
}

TEST_F(ServiceTest, ReportsMisfitWhenSpecifiedNoiseIsTooLow) {
  Request request = MakeDeblurRequest();
  *request.mutable_image() = MakeTensorImage(0.55 + 0.05 * at::randn({40, 40, 3}));
  for (const double noise_std : {0.05, 0.01}) {
    request.mutable_degradation()->set_noise(noise_std);
    EXPECT_EQ(GetValueOrThrow(client_.Reconstruct(request)).result.misfit(), noise_std < 0.05);
  }
}

TEST_F(ServiceTest, QualitySelectsStepCount) {
  Request request = MakeDeblurRequest();
  std::vector<uint32_t> step_counts;
  for (const v1::Quality quality : {v1::QUALITY_FAST, v1::QUALITY_BALANCED, v1::QUALITY_BEST}) {
    request.set_quality(quality);
    step_counts.push_back(GetValueOrThrow(client_.Reconstruct(request)).result.total_steps());
  }
  EXPECT_THAT(step_counts, testing::ElementsAre(4, 6, 12));
}

TEST_F(ServiceTest, UnmeasuredDegradationSamplesPrior) {
  Request request;
  request.mutable_degradation()->mutable_unmeasured();
  request.set_format(v1::FORMAT_FLOAT32);
  request.set_seed(1);
  const auto sample = GetValueOrThrow(client_.Reconstruct(request));
  EXPECT_EQ(sample.result.shape().width(), 8);
  EXPECT_FALSE(sample.result.misfit());
  EXPECT_NEAR(ParseFloats(sample.image).mean().item<double>(), 0.55, 0.025);
  EXPECT_NEAR(ParseFloats(sample.image).std().item<double>(), 0.1, 0.02);
  *request.mutable_image() = MakeDeblurRequest().image();
  EXPECT_THAT(client_.Reconstruct(request), IsInvalid("requires that image is unset"));
}

TEST_F(ServiceTest, ScoreComputesPsnrAndRejectsSizeMismatch) {
  v1::ScoreRequest request;
  *request.mutable_image() = MakeTensorImage(at::full({8, 8, 3}, 0.5));
  *request.mutable_reference() = MakeTensorImage(at::full({8, 8, 1}, 0.6));
  EXPECT_NEAR(GetValueOrThrow(client_.Score(request)).psnr(), 20, 1e-4);
  *request.mutable_reference() = MakeTensorImage(at::ones({8, 9, 3}));
  EXPECT_THAT(client_.Score(request), IsInvalid("reference's size, 9x8"));
}

TEST_F(ServiceTest, StartFailsWhenPortIsInUse) {
  EXPECT_THAT(Server::Start({replica_.address}, {}, prior_, replica_.monitor),
              StatusIs(StatusCode::kUnavailable, HasSubstr("cannot listen")));
}

}  // namespace
}  // namespace recon::rpc
