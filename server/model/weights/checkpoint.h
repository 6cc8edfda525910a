// Reads a model's configuration and weights, for either file format and either model family.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "server/model/state_dict.h"
#include "server/model/unet_config.h"

namespace recon::model {

struct ModelFiles {
  std::filesystem::path weights;    // .safetensors, or else PyTorch's format.
  std::filesystem::path config;     // diffusers' config.json. Empty for guided-diffusion.
  std::filesystem::path scheduler;  // diffusers' scheduler_config.json. May be empty.
};

struct Checkpoint {
  UNetConfig config;
  StateDict weights;
};

absl::StatusOr<Checkpoint> ReadCheckpoint(const ModelFiles& files);

}  // namespace recon::model
