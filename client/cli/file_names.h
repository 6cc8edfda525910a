// Image formats by file extension, and the images in a directory.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/image/image.h"

namespace recon {

// Returns the format for the extension of `path`, or nullopt if it is not a writable format.
std::optional<ImageFormat> GetOutputFormat(const std::filesystem::path& path);
// Returns whether the extension of `path` denotes a readable format.
bool HasInputExtension(const std::filesystem::path& path);

struct ListOptions {
  bool recursive = false;
  std::vector<std::filesystem::path> excluded_directories;
};

// Returns the sorted paths of the images in `directory`, and reports every other entry on standard
// error. It is an error if there is no image, or if a directory cannot be read.
absl::StatusOr<std::vector<std::filesystem::path>> ListImageFiles(
    const std::filesystem::path& directory, const ListOptions& options = {});

}  // namespace recon
