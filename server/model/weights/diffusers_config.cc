#include "server/model/weights/diffusers_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "server/model/schedule.h"

namespace recon::model {
namespace {

using Json = nlohmann::json;

absl::Status MakeUnsupportedError(std::string_view key, const Json& value,
                                  std::string_view accepted) {
  return absl::InvalidArgumentError(
      absl::StrCat(key, " is ", value.dump(), "; supported: ", accepted));
}

// Each key of `supported` must be absent, which gives diffusers' default, or have that value.
absl::Status CheckSupportedValues(const Json& config, const Json& supported) {
  for (const auto& [key, value] : supported.items()) {
    if (config.value(key, value) != value)
      return MakeUnsupportedError(key, config[key], value.dump());
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> HasAttention(const Json& type, const std::string& base_type) {
  if (type != base_type && type != "Attn" + base_type) {
    return MakeUnsupportedError("a block type", type, absl::StrCat(base_type, ", Attn", base_type));
  }
  return type != base_type;
}

absl::StatusOr<std::vector<UNetConfig::Stage>> ParseCompactStages(const Json& json,
                                                                  const char* block_counts_key) {
  const std::vector<int64_t> widths = json.at("channels");
  const std::vector<int64_t> block_counts = json.at(block_counts_key);
  const auto is_valid_width = [](int64_t width) {
    return width > 0 && width <= 1024 && width % 8 == 0;
  };
  if (widths.empty() || widths.size() > 6 || !std::ranges::all_of(widths, is_valid_width)) {
    return MakeUnsupportedError("channels", widths, "1 to 6 multiples of 8, up to 1024");
  }
  if (block_counts.size() != widths.size() ||
      !std::ranges::all_of(block_counts, [](int64_t count) { return count >= 0 && count <= 16; })) {
    return MakeUnsupportedError(block_counts_key, block_counts,
                                "0 to 16 for each entry of channels");
  }
  std::vector<UNetConfig::Stage> stages;
  for (const auto [width, block_count] : std::views::zip(widths, block_counts)) {
    stages.push_back({.channels = width, .block_count = block_count});
  }
  return stages;
}

absl::StatusOr<UNetConfig> ParseCompactConfig(const Json& json) {
  UNetConfig config{.family = UNetConfig::Family::kCompact};
  ASSIGN_OR_RETURN(config.stages, ParseCompactStages(json, "block_counts"));
  if (const char* key = "camera_denoiser_block_counts"; json.contains(key)) {
    ASSIGN_OR_RETURN(config.camera_denoiser_stages, ParseCompactStages(json, key));
  }
  return config;
}

absl::StatusOr<UNetConfig> FromJson(const Json& json) {
  if (json.value("_class_name", "") == "CompactUNet") return ParseCompactConfig(json);
  RETURN_IF_ERROR(CheckSupportedValues(json, {{"_class_name", "UNet2DModel"},
                                              {"act_fn", "silu"},
                                              {"add_attention", true},
                                              {"attn_norm_num_groups", nullptr},
                                              {"center_input_sample", false},
                                              {"class_embed_type", nullptr},
                                              {"downsample_type", "conv"},
                                              {"in_channels", 3},
                                              {"mid_block_scale_factor", 1},
                                              {"num_class_embeds", nullptr},
                                              {"resnet_time_scale_shift", "default"},
                                              {"time_embedding_dim", nullptr},
                                              {"time_embedding_type", "positional"},
                                              {"upsample_type", "conv"}}));
  const Json head = json.value("attention_head_dim", Json(8));
  UNetConfig config{.sample_size = json.at("sample_size"),
                    .blocks = json.value("layers_per_block", 2),
                    .head_channels = head.is_null() ? 0 : head.get<int64_t>(),
                    .outputs = json.value("out_channels", 3),
                    .groups = json.value("norm_num_groups", 32),
                    .epsilon = json.value("norm_eps", 1e-5),
                    .cosine_first = json.value("flip_sin_to_cos", true),
                    .frequency_shift = json.value("freq_shift", 0.0),
                    .pad_one_side = json.value("downsample_padding", 1) == 0};
  const Json& widths = json.at("block_out_channels");
  for (size_t i = 0; i < widths.size(); ++i) {
    UNetConfig::Stage& stage = config.stages.emplace_back(widths.at(i).get<int64_t>());
    ASSIGN_OR_RETURN(stage.attends_down,
                     HasAttention(json.at("down_block_types").at(i), "DownBlock2D"));
    ASSIGN_OR_RETURN(
        stage.attends_up,
        HasAttention(json.at("up_block_types").at(widths.size() - 1 - i), "UpBlock2D"));
    if (stage.channels < 2 || stage.channels > 2048 || stage.channels % 2 != 0 ||
        config.groups < 1 || stage.channels % config.groups != 0 || config.head_channels < 0 ||
        stage.channels % std::max<int64_t>(config.head_channels, 1) != 0) {
      return MakeUnsupportedError(
          "block_out_channels", widths,
          "even multiples of norm_num_groups and attention_head_dim, up to 2048");
    }
  }
  if (widths.empty() || widths.size() > 8) {
    return MakeUnsupportedError("block_out_channels", widths, "1 to 8 stages");
  }
  if (config.blocks < 1 || config.blocks > 8) {
    return MakeUnsupportedError("layers_per_block", config.blocks, "1 to 8");
  }
  if (config.outputs != 3 && config.outputs != 6) {
    return MakeUnsupportedError("out_channels", config.outputs, "3, 6");
  }
  if (config.sample_size < 1 || config.sample_size > 1024 ||
      config.sample_size % config.size_multiple() != 0) {
    return MakeUnsupportedError(
        "sample_size", config.sample_size,
        absl::StrCat("multiples of ", config.size_multiple(), " up to 1024"));
  }
  return config;
}

}  // namespace

absl::StatusOr<UNetConfig> ParseUNetConfig(std::string_view json) {
  try {
    return FromJson(Json::parse(json));
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

absl::Status CheckSchedulerConfig(std::string_view json) {
  const Json config = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!config.is_object()) return absl::InvalidArgumentError("not a JSON object");
  // These schedulers sample a network trained on DDPM's schedule, and differ only in their solver.
  // Flow-matching, EDM, consistency and variance-exploding schedulers imply a different network.
  const Json classes = {"DDPMScheduler",
                        "DDPMParallelScheduler",
                        "DDIMScheduler",
                        "DDIMParallelScheduler",
                        "DDIMInverseScheduler",
                        "PNDMScheduler",
                        "RePaintScheduler",
                        "DEISMultistepScheduler",
                        "DPMSolverMultistepScheduler",
                        "DPMSolverSinglestepScheduler",
                        "EulerAncestralDiscreteScheduler",
                        "EulerDiscreteScheduler",
                        "HeunDiscreteScheduler",
                        "KDPM2AncestralDiscreteScheduler",
                        "KDPM2DiscreteScheduler",
                        "LMSDiscreteScheduler",
                        "SASolverScheduler",
                        "UniPCMultistepScheduler"};
  const Json name =
      config.value("_class_name", config.contains("beta_schedule") ? classes[0] : Json());
  if (std::ranges::find(classes, name) == classes.end()) {
    return MakeUnsupportedError("_class_name", name,
                                "DDPMScheduler, DDIMScheduler and others on their betas");
  }
  return CheckSupportedValues(config, {{"beta_start", kFirstBeta},
                                       {"beta_end", kLastBeta},
                                       {"beta_schedule", "linear"},
                                       {"num_train_timesteps", kTrainedLevels},
                                       {"predict_epsilon", true},
                                       {"prediction_type", "epsilon"},
                                       {"timestep_type", "discrete"},
                                       {"rescale_betas_zero_snr", false},
                                       {"trained_betas", nullptr},
                                       {"use_flow_sigmas", false}});
}

}  // namespace recon::model
