// Does not depend on GoogleTest, which a GPU host may not have.
#pragma once

#include <stdexcept>
#include <utility>

#include "absl/status/statusor.h"

namespace recon {

// Returns the value of `result`, or throws. For steps that a test assumes to succeed.
template <class T>
T GetValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}
inline void GetValueOrThrow(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace recon
