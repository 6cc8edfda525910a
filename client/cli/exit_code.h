#pragma once

#include "absl/status/status.h"
#include "common/reasons.h"

namespace recon {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitInvalidArgument = 2;
inline constexpr int kExitRetryable = 3;  // The server is unavailable or at capacity.

inline int GetExitCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
      return kExitInvalidArgument;
    case absl::StatusCode::kUnavailable:
      return kExitRetryable;
    case absl::StatusCode::kResourceExhausted:
      return HasReason(status, kTooLarge) ? kExitFailed : kExitRetryable;
    default:
      return kExitFailed;
  }
}

}  // namespace recon
