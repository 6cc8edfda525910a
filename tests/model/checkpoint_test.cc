#include <fstream>
#include <nlohmann/json.hpp>

#include "common/files.h"
#include "server/model/weights/diffusers_config.h"
#include "server/model/weights/safetensors.h"
#include "server/model/weights/torch_file.h"
#include "tests/support/testing.h"

namespace recon::model {
namespace {

using absl_testing::StatusIs;

std::string GetFixturePath(const std::string& name) {
  return RECON_SOURCE_DIR "/tests/model/fixtures/" + name;
}

absl::StatusOr<StateDict> ReadStateDict(const std::string& path) {
  return path.ends_with(".pt") ? ReadTorchFile(path) : ReadSafetensors(path);
}

class CheckpointTest : public testing::TestWithParam<std::string> {};

TEST_P(CheckpointTest, ReadsViewsParametersAndFp16Tensors) {
  const StateDict state = GetValueOrThrow(ReadStateDict(GetFixturePath(GetParam())));
  const at::Tensor grid = at::arange(12.0).view({3, 4});
  EXPECT_EQ(state.size(), 4);
  for (const char* name : {"grid", "half", "parameter"})
    EXPECT_TRUE(state.at(name).equal(grid)) << name;
  EXPECT_TRUE(state.at("view").equal(grid.t().slice(0, 1)));
}

TEST_P(CheckpointTest, RejectsTruncatedFileAndDoesNotThrowOnCorruptByte) {
  const TempDirectory directory;
  const std::string bytes = GetValueOrThrow(ReadFile(GetFixturePath(GetParam()))),
                    path = directory / GetParam();
  const auto read = [&](const std::string& content) {
    std::ofstream(path, std::ios::binary) << content;
    return ReadStateDict(path);
  };
  for (size_t size = 0; size < bytes.size(); size += 13)
    EXPECT_THAT(read(bytes.substr(0, size)), StatusIs(absl::StatusCode::kInvalidArgument)) << size;
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string corrupted = bytes;
    corrupted[i] = static_cast<char>(corrupted[i] ^ (1 << (i % 8)));
    EXPECT_NO_THROW(read(corrupted).IgnoreError()) << i;
  }
}

INSTANTIATE_TEST_SUITE_P(, CheckpointTest,
                         testing::Values("state.pt", "protocol4.pt", "state.safetensors"));

TEST(TorchFileTest, RejectsCodeWithoutExecutingIt) {
  EXPECT_THAT(ReadTorchFile(GetFixturePath("code.pt")),
              IsInvalid("hook: not a tensor but a call of posix.mkdir"));
  EXPECT_FALSE(std::filesystem::exists("made-by-a-checkpoint"));
}

TEST(DiffusersConfigTest, ErrorNamesUnsupportedSetting) {
  const auto parse = [](const nlohmann::json& overrides) {
    nlohmann::json config = {{"sample_size", 32},
                             {"block_out_channels", {32, 64}},
                             {"down_block_types", {"DownBlock2D", "AttnDownBlock2D"}},
                             {"up_block_types", {"AttnUpBlock2D", "UpBlock2D"}}};
    config.update(overrides);
    return ParseUNetConfig(config.dump());
  };
  EXPECT_TRUE(GetValueOrThrow(parse({{"act_fn", "silu"}})).stages[1].attends_up);
  EXPECT_THAT(parse({{"act_fn", "gelu"}}), IsInvalid("act_fn is \"gelu\""));
  EXPECT_THAT(parse({{"norm_num_groups", 0}}), IsInvalid("norm_num_groups"));
  EXPECT_THAT(parse({{"up_block_types", {"SkipUpBlock2D", "UpBlock2D"}}}),
              IsInvalid("SkipUpBlock2D"));
  EXPECT_THAT(CheckSchedulerConfig(
                  R"({"_class_name": "DDIMScheduler", "prediction_type": "v_prediction"})"),
              IsInvalid("prediction_type"));
}

TEST(CompactConfigTest, CameraDenoiserIsOptionalAndNeedsABlockCountForEachStage) {
  nlohmann::json config = {
      {"_class_name", "CompactUNet"}, {"channels", {8, 16}}, {"block_counts", {3, 1}}};
  EXPECT_TRUE(GetValueOrThrow(ParseUNetConfig(config.dump())).camera_denoiser_stages.empty());
  config["camera_denoiser_block_counts"] = {1, 2};
  EXPECT_EQ(GetValueOrThrow(ParseUNetConfig(config.dump())).camera_denoiser_stages[1].block_count,
            2);
  config["camera_denoiser_block_counts"] = {1, 2, 3};
  EXPECT_THAT(ParseUNetConfig(config.dump()), IsInvalid("camera_denoiser_block_counts"));
}

TEST(SchedulerConfigTest, AcceptsOnlySchedulersOfNoisePredictionOnDdpmBetas) {
  for (const char* json : {R"({"_class_name": "DDPMScheduler", "beta_schedule": "linear"})",
                           R"({"_class_name": "EulerDiscreteScheduler"})"}) {
    ABSL_EXPECT_OK(CheckSchedulerConfig(json));
  }
  for (const std::string name : {"FlowMatchEulerDiscreteScheduler", "EDMEulerScheduler",
                                 "ScoreSdeVeScheduler", "CMStochasticIterativeScheduler"}) {
    EXPECT_THAT(CheckSchedulerConfig(R"({"_class_name": ")" + name + "\"}"), IsInvalid(name));
  }
  EXPECT_THAT(CheckSchedulerConfig(R"({"shift": 3})"), IsInvalid("_class_name"));
  EXPECT_THAT(CheckSchedulerConfig(
                  R"({"_class_name": "UniPCMultistepScheduler", "use_flow_sigmas": true})"),
              IsInvalid("use_flow_sigmas"));
}

}  // namespace
}  // namespace recon::model
