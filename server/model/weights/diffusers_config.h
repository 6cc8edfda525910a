// Parses diffusers' JSON files. An unsupported setting is rejected with an error that names it,
// because ignoring it would produce incorrect images.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "server/model/unet_config.h"

namespace recon::model {

// Parses the config.json of a UNet2DModel.
absl::StatusOr<UNetConfig> ParseUNetConfig(std::string_view json);

// Checks that scheduler_config.json describes the schedule of server/model/schedule.h.
absl::Status CheckSchedulerConfig(std::string_view json);

}  // namespace recon::model
