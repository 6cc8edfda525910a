#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "server/model/state_dict.h"

namespace recon::model {

// Reads the output of torch.save(model.state_dict()) from PyTorch 1.6 or later. Rejects a file that
// contains anything but named tensors, and never executes code from it.
absl::StatusOr<StateDict> ReadTorchFile(const std::filesystem::path& path);

}  // namespace recon::model
