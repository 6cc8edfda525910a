// Helpers for all the tests.
#pragma once

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "tests/support/relative_error.h"
#include "tests/support/value_or_throw.h"

namespace recon {

inline auto IsInvalid(const std::string& text) {
  return absl_testing::StatusIs(absl::StatusCode::kInvalidArgument, testing::HasSubstr(text));
}

inline double Dot(const at::Tensor& a, const at::Tensor& b) {
  return (a.to(at::kDouble) * b).sum().item<double>();
}

// An empty temporary directory that the destructor removes.
class TempDirectory {
 public:
  TempDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "recon-test-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// Returns the directory of optional third-party test data, next to the checkout.
inline std::filesystem::path GetSharedDataDirectory() { return RECON_SOURCE_DIR "/../shared/data"; }

}  // namespace recon
