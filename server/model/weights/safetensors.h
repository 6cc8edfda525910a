#pragma once

#include <filesystem>
#include <istream>

#include "absl/status/statusor.h"
#include "server/model/state_dict.h"

namespace recon::model {

// Reads only the tensors whose names start with `prefix`.
absl::StatusOr<StateDict> ReadSafetensors(const std::filesystem::path& path,
                                          std::string_view prefix = "");
absl::StatusOr<StateDict> ReadSafetensors(std::istream& file, std::string_view prefix = "");

}  // namespace recon::model
