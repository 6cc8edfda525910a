#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/reference.h"
#include "server/model/self_check.h"
#include "server/model/unet_builder.h"
#include "server/model/weights/models.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::model {
namespace {

using Family = UNetConfig::Family;

constexpr std::array kFamilyNames = {"Ddpm", "Adm", "Compact"};

void ExpectSameNetwork(const UNetConfig& config, const StateDict& weights,
                       std::shared_ptr<const kernels::Kernels> kernels, double tolerance) {
  const at::Tensor x = at::randn({1, 3, 48, 64}), c = at::randn_like(x);
  const auto actual = ComputeOutputAndGradient(
      *GetValueOrThrow(BuildUNet(config, weights, std::move(kernels))), x, c);
  const auto expected = ComputeOutputAndGradient(
      *GetValueOrThrow(BuildUNet(config, weights, kernels::MakeReferenceKernels(at::kCPU))), x, c);
  EXPECT_LT(ComputeRelativeError(actual[0], expected[0]), tolerance);
  EXPECT_LT(ComputeRelativeError(actual[1], expected[1]), tolerance);
}

class UNetTest : public testing::TestWithParam<Family> {
 protected:
  auto Build() const { return BuildUNet(config_, weights_, kernels::MakeCpuKernels()); }

  const UNetConfig config_ = SmallConfig(GetParam());
  StateDict weights_ = MakeRandomWeights(config_, 1);
};

TEST_P(UNetTest, TunedPathMatchesTheReference) {
  ExpectSameNetwork(config_, weights_, kernels::MakeCpuKernels(), 1e-4);
}

TEST_P(UNetTest, BatchedTilesUsePerTileTimestepAndWindows) {
  const auto unet =
      GetValueOrThrow(BuildUNet(config_, weights_, kernels::MakeReferenceKernels(at::kCPU)));
  const at::Tensor x = at::randn({2, 3, 24, 40});
  const at::Tensor condition =
      at::cat({unet->ComputeCondition(50, {}), unet->ComputeCondition(700, {})});
  const at::Tensor batched = unet->Predict({x, condition, {1, 2}}).output;
  for (const int64_t i : {0, 1}) {
    const auto select_tile = [&](const at::Tensor& batch) { return batch.narrow(0, i, 1); };
    const at::Tensor unbatched =
        unet->Predict({select_tile(x), select_tile(condition), {i + 1}}).output;
    EXPECT_LT(ComputeRelativeError(select_tile(batched), unbatched), 1e-5);
  }
}

TEST_P(UNetTest, GradientMatchesFiniteDifferences) {
  const auto unet = GetValueOrThrow(Build());
  const at::Tensor x = at::randn({1, 3, 24, 20}), c = at::randn_like(x);
  const at::Tensor gradient = ComputeOutputAndGradient(*unet, x, c)[1],
                   step = 0.05 * gradient / gradient.norm();
  const auto compute_objective = [&](const at::Tensor& at) {
    return Dot(ComputeOutputAndGradient(*unet, at, c)[0].narrow(1, 0, 3), c);
  };
  EXPECT_NEAR((compute_objective(x + step) - compute_objective(x - step)) / 2 / Dot(gradient, step),
              1, 5e-3);
}

TEST_P(UNetTest, ErrorNamesMissingWrongShapeOrNonFiniteTensor) {
  const auto [name, tensor] = *std::next(weights_.begin(), 20);
  weights_[name] = tensor.unsqueeze(0);
  EXPECT_THAT(Build(), IsInvalid(name + " has shape [1, "));
  weights_[name] = tensor * NAN;
  EXPECT_THAT(Build(), IsInvalid(name + " contains NaN"));
  weights_.erase(name);
  EXPECT_THAT(Build(), IsInvalid(name + " is missing"));
}

TEST_P(UNetTest, ErrorNamesUnusedTensor) {
  weights_["label_emb.weight"] = at::zeros({4});
  EXPECT_THAT(Build(), IsInvalid("label_emb.weight is not part"));
}

INSTANTIATE_TEST_SUITE_P(, UNetTest, testing::Values(Family::kDdpm, Family::kAdm, Family::kCompact),
                         [](const auto& info) {
                           return kFamilyNames[std::to_underlying(info.param)];
                         });

TEST(PublishedModelTest, FfhqHasPublishedParameterCount) {
  const StateDict weights = MakeRandomWeights(MakeAdmFfhqConfig(), 1);
  int64_t parameters = 0;
  for (const auto& [name, tensor] : weights) parameters += tensor.numel();
  EXPECT_EQ(weights.size(), 362);
  EXPECT_EQ(std::llround(parameters / 1e6), 94);
}

TEST(PublishedModelTest, TunedPathMatchesTheReferenceOnTheGeneralWeights) {
  const Checkpoint checkpoint = GetValueOrThrow(
      ReadCheckpoint(GetValueOrThrow(LocateModel("general", HubOptions::FromEnvironment()))));
  ExpectSameNetwork(checkpoint.config, checkpoint.weights, kernels::MakeCpuKernels(), 1e-4);
  ExpectSameNetwork(checkpoint.config, checkpoint.weights,
                    kernels::MakeCpuKernels(kernels::Precision::kInt16), 2e-3);
  ExpectSameNetwork(checkpoint.config, checkpoint.weights,
                    kernels::MakeCpuKernels(kernels::Precision::kBf16), 1e-2);
}

TEST(BuiltInModelTest, TunedPathMatchesTheReference) {
  const Checkpoint checkpoint = GetValueOrThrow(LoadCheckpoint(kBuiltInModel, {}));
  ExpectSameNetwork(checkpoint.config, checkpoint.weights, kernels::MakeCpuKernels(), 1e-4);
  ExpectSameNetwork(checkpoint.config, checkpoint.weights,
                    kernels::MakeCpuKernels(kernels::Precision::kInt16), 2e-3);
  ExpectSameNetwork(checkpoint.config, checkpoint.weights,
                    kernels::MakeCpuKernels(kernels::Precision::kBf16), 3e-2);
}

TEST(BuiltInModelTest, EqualsItsDirectory) {
  const Checkpoint built_in = GetValueOrThrow(LoadCheckpoint(kBuiltInModel, {}));
  const Checkpoint stored = GetValueOrThrow(LoadCheckpoint(RECON_SOURCE_DIR "/models/photo", {}));
  ASSERT_EQ(built_in.weights.size(), stored.weights.size());
  for (const auto& [name, tensor] : stored.weights)
    EXPECT_TRUE(built_in.weights.at(name).equal(tensor));
}

}  // namespace
}  // namespace recon::model
