// Resolves the value of `--model` to weights.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "server/model/weights/checkpoint.h"
#include "server/model/weights/hub.h"

namespace recon::model {

inline constexpr const char* kBuiltInModel = "photo";

// `model` is, in order of precedence: a short name; a local weights file or diffusers directory; a
// hub repository "owner/name"; or a file in one, "owner/name/file.pt". Downloads files that are not
// cached.
absl::StatusOr<Checkpoint> LoadCheckpoint(const std::string& model, const HubOptions& hub);

// Like LoadCheckpoint, but only finds the files. The built-in model has none.
absl::StatusOr<ModelFiles> LocateModel(const std::string& model, const HubOptions& hub);

// Returns the path of the VGG-16 safetensors file that LPIPS uses.
absl::StatusOr<std::filesystem::path> LocateLpipsTrunk(const HubOptions& hub);

}  // namespace recon::model
