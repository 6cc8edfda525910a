// Maps the inputs of a batch to its outputs and masks.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/restore_options.h"

namespace recon {

struct BatchItem {
  RestoreOptions options;  // For one input and one output.
  absl::Status status;     // Not OK if this file cannot run, which does not stop the others.
};

// Returns an item for each file that `options.inputs` names or contains. An output has its input's
// path relative to the input directory, with .png for a format that cannot be written. It is an
// error if two outputs collide, or if one would replace another item's input.
absl::StatusOr<std::vector<BatchItem>> PlanBatch(RestoreOptions options);

// Matches inputs to the masks in a directory by name.
class MaskDirectory {
 public:
  explicit MaskDirectory(std::filesystem::path directory) : directory_(std::move(directory)) {}

  // For "a/b.jpg", returns the first that exists of "a/b.jpg", "a/b.jpg.*" and "a/b.*" below the
  // directory. It is an error if none does, or if a pattern matches several images.
  absl::StatusOr<std::string> FindMask(const std::filesystem::path& relative_path);

 private:
  std::filesystem::path directory_;
  std::set<std::filesystem::path> indexed_directories_;
  std::map<std::filesystem::path, std::set<std::filesystem::path>>
      masks_;  // Keyed by path without extension.
};

}  // namespace recon
