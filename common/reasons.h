// Failure reasons, which are more specific than status codes. Clients receive them as
// google.rpc.ErrorInfo. The names are public API, and are also metric labels.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"

namespace recon {

struct Reason {
  std::string_view name;
  absl::StatusCode code;
};

inline constexpr Reason kInvalidArgument{"INVALID_ARGUMENT", absl::StatusCode::kInvalidArgument};
inline constexpr Reason kUnauthenticated{"UNAUTHENTICATED", absl::StatusCode::kUnauthenticated};
inline constexpr Reason kNoTokens{"NO_TOKENS", absl::StatusCode::kUnavailable};
inline constexpr Reason kQueueFull{"QUEUE_FULL", absl::StatusCode::kResourceExhausted};
inline constexpr Reason kWaitTooLong{"WAIT_TOO_LONG", absl::StatusCode::kResourceExhausted};
inline constexpr Reason kMemoryFull{"MEMORY_FULL", absl::StatusCode::kResourceExhausted};
inline constexpr Reason kTooLarge{"TOO_LARGE", absl::StatusCode::kResourceExhausted};
inline constexpr Reason kDeadlineTooNear{"DEADLINE_TOO_NEAR", absl::StatusCode::kDeadlineExceeded};
inline constexpr Reason kUploadTimeout{"UPLOAD_TIMEOUT", absl::StatusCode::kDeadlineExceeded};
inline constexpr Reason kBadCheckpoint{"BAD_CHECKPOINT", absl::StatusCode::kFailedPrecondition};
inline constexpr Reason kShuttingDown{"SHUTTING_DOWN", absl::StatusCode::kUnavailable};
inline constexpr Reason kDeviceFailed{"DEVICE_FAILED", absl::StatusCode::kUnavailable};
inline constexpr Reason kOutOfMemory{"OUT_OF_MEMORY", absl::StatusCode::kResourceExhausted};
inline constexpr Reason kNotFinite{"NOT_FINITE", absl::StatusCode::kInternal};

inline constexpr std::string_view kReasonPayload = "recon/reason";
inline constexpr std::string_view kRetryPayload = "recon/retry-after";

inline absl::Status Error(Reason reason, std::string_view message) {
  absl::Status status(reason.code, message);
  status.SetPayload(kReasonPayload, absl::Cord(reason.name));
  return status;
}

// Returns the reason name of `status`, or the name of its code if it has no reason.
inline std::string ReasonOf(const absl::Status& status) {
  const std::optional<absl::Cord> name = status.GetPayload(kReasonPayload);
  return name ? std::string(*name) : absl::StatusCodeToString(status.code());
}

inline bool HasReason(const absl::Status& status, Reason reason) {
  return ReasonOf(status) == reason.name;
}

// Attaches a hint that a retry is likely to succeed after `delay`.
inline absl::Status WithRetryAfter(absl::Status status, absl::Duration delay) {
  status.SetPayload(kRetryPayload, absl::Cord(absl::FormatDuration(delay)));
  return status;
}

inline std::optional<absl::Duration> RetryAfter(const absl::Status& status) {
  absl::Duration delay;
  const std::string text(status.GetPayload(kRetryPayload).value_or(absl::Cord()));
  return absl::ParseDuration(text, &delay) ? std::optional(delay) : std::nullopt;
}

}  // namespace recon
