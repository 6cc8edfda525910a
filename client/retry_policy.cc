#include "client/retry_policy.h"

#include <algorithm>

#include "common/reasons.h"

namespace recon {
namespace {

constexpr absl::Duration kMaxBackoff = absl::Seconds(5);
// An address that has never answered is most likely wrong.
constexpr absl::Duration kFirstContactTimeout = absl::Milliseconds(500);
// A job whose server repeatedly crashes or runs out of memory may itself be the cause.
constexpr int kMaxInterruptionCount = 5;

}  // namespace

bool IsFromServer(const absl::Status& status) {
  return status.ok() || status.GetPayload(kReasonPayload).has_value();
}

bool IsRetryable(const absl::Status& status) {
  if (absl::IsUnavailable(status) || RetryAfter(status)) return true;
  // Depending on the proxies in between, a broken connection can also have one of these codes.
  return !IsFromServer(status) &&
         (absl::IsInternal(status) || absl::IsCancelled(status) || absl::IsUnknown(status) ||
          // A stream that gRPC reset for lack of memory.
          (absl::IsResourceExhausted(status) && status.message().contains("RST_STREAM")));
}

std::optional<absl::Duration> RetryPolicy::RecordFailure(const Failure& failure) {
  if (failure.was_admitted) {
    wait_start_time_ = failure.time;
    backoff_ = kInitialBackoff;
    if (!HasReason(failure.status, kShuttingDown)) ++interruption_count_;
    if (failure.received_checkpoint) interruption_count_ = 0;
  }
  const absl::Duration timeout =
      failure.has_server_answered ? retry_timeout_ : std::min(retry_timeout_, kFirstContactTimeout);
  const absl::Duration delay =
      std::max(RetryAfter(failure.status).value_or(backoff_), backoff_) * failure.jitter;
  backoff_ = std::min(2 * backoff_, kMaxBackoff);
  if (interruption_count_ == kMaxInterruptionCount ||
      failure.time + delay > std::min(wait_start_time_ + timeout, deadline_)) {
    return std::nullopt;
  }
  return delay;
}

}  // namespace recon
