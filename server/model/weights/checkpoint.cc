#include "server/model/weights/checkpoint.h"

#include "common/files.h"
#include "common/status.h"
#include "server/model/weights/diffusers_config.h"
#include "server/model/weights/safetensors.h"
#include "server/model/weights/torch_file.h"

namespace recon::model {
namespace {

// guided-diffusion files contain no configuration, so identify the published model by its channel
// count.
absl::StatusOr<UNetConfig> InferAdmConfig(const StateDict& weights) {
  const auto first = weights.find("time_embed.0.weight");
  if (first == weights.end()) {
    return absl::InvalidArgumentError(
        "tensor time_embed.0.weight is missing; if this is a diffusers model, it needs its "
        "config.json beside it");
  }
  const UNetConfig large = MakeAdmImageNetConfig();
  const bool is_large =
      first->second.dim() == 2 && first->second.size(1) == large.stages[0].channels;
  return is_large ? large : MakeAdmFfhqConfig();
}

}  // namespace

absl::StatusOr<Checkpoint> ReadCheckpoint(const ModelFiles& files) {
  Checkpoint checkpoint;
  if (!files.scheduler.empty()) {
    ASSIGN_OR_RETURN(const std::string json, ReadFile(files.scheduler));
    RETURN_IF_ERROR(AddErrorContext(files.scheduler.string(), CheckSchedulerConfig(json)));
  }
  const std::string name = files.weights;
  ASSIGN_OR_RETURN(checkpoint.weights,
                   AddErrorContext(name, files.weights.extension() == ".safetensors"
                                             ? ReadSafetensors(files.weights)
                                             : ReadTorchFile(files.weights)));
  if (files.config.empty()) {
    ASSIGN_OR_RETURN(checkpoint.config, AddErrorContext(name, InferAdmConfig(checkpoint.weights)));
  } else {
    ASSIGN_OR_RETURN(const std::string json, ReadFile(files.config));
    ASSIGN_OR_RETURN(checkpoint.config,
                     AddErrorContext(files.config.string(), ParseUNetConfig(json)));
  }
  return checkpoint;
}

}  // namespace recon::model
