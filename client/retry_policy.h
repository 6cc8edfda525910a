// Decides whether a failed call is retried, and after what delay.
#pragma once

#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace recon {

// Whether a recon server produced `status`, and not the transport or a proxy.
bool IsFromServer(const absl::Status& status);
bool IsRetryable(const absl::Status& status);

// The state of one call. It reads no clock and draws no random number.
class RetryPolicy {
 public:
  // An attempt that ended with a retryable `status`.
  struct Failure {
    absl::Status status;
    absl::Time time;
    bool was_admitted = false;
    bool received_checkpoint = false;
    bool has_server_answered = true;  // In this or any earlier attempt on the connection.
    double jitter = 1;                // Multiplies the delay.
  };

  // `retry_timeout` counts from `start_time`, and again from the end of each admitted attempt.
  RetryPolicy(absl::Time start_time, absl::Duration retry_timeout, absl::Time deadline)
      : retry_timeout_(retry_timeout), deadline_(deadline), wait_start_time_(start_time) {}

  // Returns the delay before the next attempt, or nullopt if the call must fail.
  std::optional<absl::Duration> RecordFailure(const Failure& failure);

 private:
  static constexpr absl::Duration kInitialBackoff = absl::Milliseconds(50);

  absl::Duration retry_timeout_;
  absl::Time deadline_;
  absl::Time wait_start_time_;
  absl::Duration backoff_ = kInitialBackoff;
  int interruption_count_ = 0;  // Admitted attempts since the last checkpoint, except for drains.
};

}  // namespace recon
