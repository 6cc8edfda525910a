#include "client/retry_policy.h"

#include <gmock/gmock.h>

#include <vector>

#include "common/reasons.h"

namespace recon {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using testing::ElementsAre;
using testing::SizeIs;

constexpr absl::Time kStartTime = absl::UnixEpoch();
constexpr size_t kMaxAttemptCount = 100;

// Repeats `failure` on a fake clock until the policy stops, and returns the delays in milliseconds.
std::vector<int64_t> CollectDelays(RetryPolicy::Failure failure, absl::Duration retry_timeout,
                                   absl::Time deadline = absl::InfiniteFuture()) {
  RetryPolicy policy(kStartTime, retry_timeout, deadline);
  failure.time = kStartTime;
  std::vector<int64_t> delays;
  while (delays.size() < kMaxAttemptCount) {
    const std::optional<absl::Duration> delay = policy.RecordFailure(failure);
    if (!delay) break;
    delays.push_back(absl::ToInt64Milliseconds(*delay));
    failure.time += *delay;
  }
  return delays;
}

TEST(RetryPolicyTest, BackoffDoublesToFiveSecondsAndStopsAtTheRetryTimeout) {
  EXPECT_THAT(CollectDelays({absl::UnavailableError("")}, Seconds(20)),
              ElementsAre(50, 100, 200, 400, 800, 1600, 3200, 5000, 5000));
  EXPECT_THAT(CollectDelays({absl::UnavailableError("")}, absl::ZeroDuration()), ElementsAre());
}

TEST(RetryPolicyTest, NoDelayPassesTheDeadline) {
  EXPECT_THAT(
      CollectDelays({absl::UnavailableError("")}, Seconds(20), kStartTime + Milliseconds(349)),
      ElementsAre(50, 100));
}

TEST(RetryPolicyTest, AddressThatNeverAnsweredIsRetriedForHalfASecond) {
  EXPECT_THAT(CollectDelays({.status = absl::UnavailableError(""), .has_server_answered = false},
                            Seconds(20)),
              ElementsAre(50, 100, 200));
}

TEST(RetryPolicyTest, ServersRetryDelayIsAMinimumThatJitterMultiplies) {
  EXPECT_THAT(
      CollectDelays({.status = WithRetryAfter(Error(kQueueFull, ""), Seconds(2)), .jitter = 1.5},
                    Seconds(10)),
      ElementsAre(3000, 3000, 3000));
}

TEST(RetryPolicyTest, FifthInterruptionEndsTheCallUnlessItWasADrainOrGaveACheckpoint) {
  RetryPolicy::Failure failure{.status = absl::UnavailableError(""), .was_admitted = true};
  EXPECT_THAT(CollectDelays(failure, Seconds(1)), ElementsAre(50, 50, 50, 50));
  failure.received_checkpoint = true;
  EXPECT_THAT(CollectDelays(failure, Seconds(1)), SizeIs(kMaxAttemptCount));
  EXPECT_THAT(CollectDelays({.status = Error(kShuttingDown, ""), .was_admitted = true}, Seconds(1)),
              SizeIs(kMaxAttemptCount));
}

TEST(RetryPolicyTest, InternalErrorIsRetryableOnlyFromTheTransport) {
  EXPECT_TRUE(IsRetryable(absl::InternalError("")));
  EXPECT_FALSE(IsRetryable(Error(kNotFinite, "")));
  EXPECT_FALSE(IsRetryable(Error(kTooLarge, "")));
  EXPECT_FALSE(IsRetryable(absl::OkStatus()));
}

}  // namespace
}  // namespace recon
