// Whole-file reads and atomic writes. Errors include the path. A full disk is reported as ABORTED,
// because callers retry the codes that errno would map to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/limits.h"

namespace recon {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     int64_t max_bytes = kMaxRequestBytes);

// A file that is written in its destination's directory and renamed to the destination by Commit.
// Without a Commit, the destination is unchanged. If the file system supports O_TMPFILE, the file
// is unnamed until then, so that even SIGKILL leaves no partial file.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::filesystem::path& path);

  AtomicFile(AtomicFile&& other) noexcept;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile();

  absl::Status Append(std::string_view bytes);
  absl::Status Commit() &&;

  // Unlinks every uncommitted temporary file, and blocks all later calls that would create a
  // temporary name. Call it only just before the process exits.
  static void AbortAll();

 private:
  AtomicFile(std::filesystem::path path, int descriptor);

  // Calls `create` with an unused path in the directory of `path_`. On success, stores that path in
  // `temporary_`.
  absl::Status CreateTemporaryName(absl::FunctionRef<bool(const char*)> create);

  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty while the file has no name.
  int descriptor_;
};

// Also returns false if the status of `path` cannot be read.
bool IsDirectory(const std::filesystem::path& path);

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace recon
