// Tests the service and the client library under load and faults.
#include <fstream>
#include <future>

#include "client/health.h"
#include "common/image/image.h"
#include "common/reasons.h"
#include "server/operators/blur_kernels.h"
#include "tests/support/replica.h"
#include "tests/support/testing.h"

namespace recon::rpc {
namespace {

using absl::StatusCode;
using absl_testing::StatusIs;
using testing::HasSubstr;

MATCHER_P(IsRejectedWith, reason, "") {
  const absl::Status status = arg->Finish();
  *result_listener << arg->messages.size() << " messages, and " << status;
  return arg->messages.empty() && HasReason(status, reason) && status.code() == reason.code;
}

Request MakeLongJobRequest() {
  Request request = MakeDeblurRequest();
  request.mutable_solver()->mutable_diffpir();
  request.set_seed(7);
  request.set_checkpoint_every_seconds(0);
  return request;
}

std::string GetLastCheckpoint(const Call& call) {
  std::string last;
  for (const auto& message : call.messages)
    last = message.has_checkpoint() ? message.checkpoint() : last;
  return last;
}

bool IsReady(int port) {
  Connection connection(absl::StrCat("127.0.0.1:", port), {});
  return CheckHealth(connection).ok();
}

TEST(ServingTest, FullQueueRejectsWithRetryDelayAndClientRetries) {
  Replica replica({.max_queue = 1});
  replica.prior.Close();
  const auto running = replica.StartCall(MakeDeblurRequest());
  replica.prior.WaitForCallCount(1);
  const auto waiting = replica.StartCall(MakeDeblurRequest());
  EXPECT_EQ(waiting->messages.at(0).queued().position(), 1);
  const auto rejected = replica.StartCall(MakeDeblurRequest());
  EXPECT_THAT(rejected, IsRejectedWith(kQueueFull));
  EXPECT_EQ(rejected->context.GetServerTrailingMetadata().count("grpc-retry-pushback-ms"), 1);

  const auto free_slot = [&](const absl::Status& retry_reason) {
    EXPECT_GE(RetryAfter(retry_reason), absl::Milliseconds(100));
    waiting->context.TryCancel();
    replica.monitor.WaitForEndedJobs(1);
    replica.prior.Open();
  };
  ABSL_EXPECT_OK(Client(replica.address, {.on_retry = free_slot}).Reconstruct(MakeDeblurRequest()));
  ABSL_EXPECT_OK(running->Finish());
  EXPECT_EQ(replica.prior.call_count(), 12);  // The cancelled job never ran.
}

TEST(ServingTest, MemoryEstimateUsesImageHeaderAndRegion) {
  Replica replica({.max_memory = 80 << 20});
  const auto make_blank_request = [](int64_t side) {
    Request request = MakeDeblurRequest();
    request.mutable_degradation()->set_noise(0.01);
    request.mutable_image()->set_file(GetValueOrThrow(
        Image({side, side, 1, std::vector<float>(side * side)}).Encode(ImageFormat::kPng)));
    return request;
  };
  Request oversized = make_blank_request(2000);
  // Truncate the file, so that decoding it would fail with a different error.
  oversized.mutable_image()->mutable_file()->resize(oversized.image().file().size() - 99);
  EXPECT_THAT(replica.StartCall(oversized), IsRejectedWith(kTooLarge));
  EXPECT_FALSE(RetryAfter(replica.client.Reconstruct(oversized).status()));
  v1::ScoreRequest score;
  *score.mutable_image() = *score.mutable_reference() = oversized.image();
  EXPECT_TRUE(HasReason(replica.client.Score(score).status(), kTooLarge));

  Request large = make_blank_request(800);
  EXPECT_THAT(replica.StartCall(large), IsRejectedWith(kTooLarge));
  large.mutable_region()->set_width(400);
  large.mutable_region()->set_height(400);
  replica.prior.Close();
  const auto first = replica.StartCall(large);
  EXPECT_TRUE(first->messages.at(0).has_queued());
  EXPECT_THAT(replica.StartCall(large), IsRejectedWith(kMemoryFull));
}

TEST(ServingTest, RejectsJobThatCannotMeetDeadline) {
  Replica replica;
  Request request = MakeDeblurRequest(1000, 1);
  request.mutable_degradation()->set_noise(0.01);
  request.mutable_solver()->mutable_dps();
  request.mutable_solver()->set_steps(10000);
  EXPECT_THAT(Client(replica.address, {.timeout = absl::Seconds(20)}).Reconstruct(request),
              StatusIs(StatusCode::kDeadlineExceeded, HasSubstr("would take about")));
}

TEST(ServingTest, StalledClientLosesOnlyPreviewsAndBlocksNoOtherJob) {
  Replica replica({.max_queue = 0});
  Request request = MakeDeblurRequest(200);
  request.set_preview_every(1);
  request.set_checkpoint_every_seconds(0);
  request.mutable_solver()->mutable_sdedit()->set_t0(0.26);
  const auto stalled = replica.StartCall(request);
  replica.monitor.WaitForEndedJobs(1);
  // The number that fits in the flow control window varies, but is far below the 260 previews.
  EXPECT_GT(replica.monitor.dropped_previews, 100);
  ABSL_EXPECT_OK(Client(replica.address).Reconstruct(MakeDeblurRequest()));
  ABSL_EXPECT_OK(stalled->Finish());
  EXPECT_EQ(stalled->messages.back().result().total_steps(), 260);
  const auto received_count = std::ranges::count_if(stalled->messages, [](const auto& message) {
    return !message.progress().preview_jpeg().empty();
  });
  EXPECT_EQ(received_count + replica.monitor.dropped_previews, 260);
}

TEST(ServingTest, DrainFailsReadinessAndClientResumesOnNewReplica) {
  Replica reference_replica;
  const Request request = MakeLongJobRequest();
  const std::string expected_image =
      GetValueOrThrow(reference_replica.client.Reconstruct(request)).image;
  auto old_replica = std::make_unique<Replica>();
  old_replica->prior.Close();
  old_replica->prior.Allow(4);
  Request drained_request = request;
  drained_request.set_checkpoint_every_seconds(1e6);
  const std::string address = old_replica->address;
  std::unique_ptr<Replica> new_replica;
  const auto replace_replica = [&](const absl::Status& retry_reason) {
    EXPECT_TRUE(HasReason(retry_reason, kShuttingDown));
    EXPECT_THAT(old_replica->StartCall(request), IsRejectedWith(kShuttingDown));
    old_replica.reset();
    new_replica = std::make_unique<Replica>(ServiceOptions{}, address);
    new_replica->prior.Close();
    new_replica->prior.Open();
  };
  std::jthread drain_thread([&, &replica = *old_replica] {
    replica.prior.WaitForCallCount(5);
    EXPECT_TRUE(IsReady(replica.server->port()) && IsReady(replica.server->health_port()));
    replica.server->Drain(absl::ZeroDuration());
    EXPECT_FALSE(IsReady(replica.server->port()) || IsReady(replica.server->health_port()));
    replica.prior.Open();
  });
  EXPECT_TRUE(
      GetValueOrThrow(Client(address, {.on_retry = replace_replica}).Reconstruct(drained_request))
          .image == expected_image);
  // The drain interrupts the data solve of step 5, so the job resumes after step 4.
  EXPECT_EQ(new_replica->prior.call_count(), 20 - 4);
  EXPECT_EQ(new_replica->monitor.resumes, 1);
}

TEST(ServingTest, CheckpointRequiresMatchingRequestAndModel) {
  Replica replica, other_model({.weights_id = "other"});
  Request request = MakeLongJobRequest();
  const auto first = replica.StartCall(request);
  GetValueOrThrow(first->Finish());
  request.set_checkpoint(GetLastCheckpoint(*first));
  ASSERT_FALSE(request.checkpoint().empty());
  const std::string image = GetValueOrThrow(replica.client.Reconstruct(request)).image;

  EXPECT_THAT(other_model.StartCall(request), IsRejectedWith(kBadCheckpoint));
  for (const auto& change : std::vector<std::function<void(Request&)>>{
           [](Request& r) { r.set_seed(8); },
           [](Request& r) { r.mutable_image()->mutable_tensor()->set_values(5, 0); },
           [](Request& r) { r.mutable_degradation()->set_noise(0.1); },
           [](Request& r) { r.mutable_solver()->set_steps(21); },
           [](Request& r) { r.set_quality(v1::QUALITY_BEST); },
           [](Request& r) { r.mutable_region()->set_x(1); },
           [](Request& r) { r.mutable_checkpoint()->back() ^= 1; },
           [](Request& r) { r.mutable_checkpoint()->resize(9); }}) {
    Request changed = request;
    change(changed);
    EXPECT_THAT(replica.StartCall(changed), IsRejectedWith(kBadCheckpoint));
  }
  // The client library restarts the job when its checkpoint is rejected.
  EXPECT_TRUE(GetValueOrThrow(Client(other_model.address).Reconstruct(request)).image == image);
  EXPECT_EQ(other_model.monitor.resumes, 0);
  request.clear_seed();
  EXPECT_TRUE(GetValueOrThrow(replica.client.Reconstruct(request)).image == image);
}

TEST(ServingTest, CheckpointsAreOptInAndAtMostFourMebibytes) {
  Replica replica;
  const auto get_checkpoint_size = [&](int64_t side, bool enable_checkpoints) {
    Request request = MakeDeblurRequest(side, 1);
    request.mutable_degradation()->set_noise(0.01);
    request.mutable_solver()->set_steps(2);
    if (enable_checkpoints) request.set_checkpoint_every_seconds(0);
    const auto call = replica.StartCall(request);
    GetValueOrThrow(call->Finish());
    return GetLastCheckpoint(*call).size();
  };
  EXPECT_EQ(get_checkpoint_size(20, false), 0);
  // ADMM saves two 3-channel float tensors, padded for the blur. The checksum, seed, step and field
  // headers take at most 64 bytes.
  const int64_t padded_side = 395 + GetValueOrThrow(operators::MakeGaussianKernel(1)).size(0) - 1;
  const size_t tensor_bytes = sizeof(float) * 2 * 3 * padded_side * padded_side;
  EXPECT_THAT(get_checkpoint_size(395, true),
              testing::AllOf(testing::Ge(tensor_bytes), testing::Le(tensor_bytes + 64)));
  EXPECT_EQ(get_checkpoint_size(420, true), 0);
}

TEST(ServingTest, DeviceFailureSetsFaultAndReturnsUnavailable) {
  std::atomic<int> failure_count = 0;
  Replica replica({.on_device_failure = [&] { ++failure_count; }});
  ABSL_EXPECT_OK(replica.server->fault());
  replica.prior.InjectFailure();
  EXPECT_THAT(replica.client.Reconstruct(MakeDeblurRequest()),
              StatusIs(StatusCode::kUnavailable, HasSubstr("injected device failure")));
  EXPECT_TRUE(HasReason(replica.server->fault(), kDeviceFailed));
  EXPECT_EQ(failure_count, 1);
}

TEST(ServingTest, ClientLimitsRetriesAfterOutOfMemory) {
  struct OutOfMemoryPrior final : GaussianPrior {
    Prediction Predict(const Query& query) const override {
      if (query.x.size(3) > 24) throw std::bad_alloc();
      return GaussianPrior::Predict(query);
    }
  };
  const OutOfMemoryPrior prior;
  CountingMonitor monitor;
  const auto server = GetValueOrThrow(Server::Start({"127.0.0.1:0"}, {}, prior, monitor));
  const Client client(absl::StrCat("127.0.0.1:", server->port()));
  EXPECT_TRUE(HasReason(client.Reconstruct(MakeDeblurRequest(40)).status(), kOutOfMemory));
  EXPECT_EQ(monitor.ended, 5);
}

TEST(ServingTest, EveryCallRequiresTokenFromCurrentTokenFile) {
  const TempDirectory directory;
  std::ofstream(directory / "server_tokens") << "\xEF\xBB\xBF" << "old\r\n\r\n  new \r\n";
  std::ofstream(directory / "client_token") << "old\n";
  Replica replica({.access = {.token_file = directory / "server_tokens"}});
  const Client client(replica.address, {.token_file = directory / "client_token", .retry_for = {}});
  EXPECT_THAT(replica.StartCall(MakeDeblurRequest()), IsRejectedWith(kUnauthenticated));
  for (const absl::Status& status :
       {replica.client.Score({}).status(), replica.client.Degrade({}).status(),
        replica.client.GetServerInfo().status()}) {
    EXPECT_THAT(status, StatusIs(StatusCode::kUnauthenticated, HasSubstr("a token is required")));
  }
  EXPECT_TRUE(IsReady(replica.server->port()));
  ABSL_EXPECT_OK(client.Reconstruct(MakeDeblurRequest()));
  std::ofstream(directory / "server_tokens") << "new";
  EXPECT_THAT(client.GetServerInfo(),
              StatusIs(StatusCode::kUnauthenticated, HasSubstr("not one of")));
  std::ofstream(directory / "client_token") << "new";
  ABSL_EXPECT_OK(client.GetServerInfo());
  std::ofstream(directory / "server_tokens") << "\n";
  EXPECT_TRUE(HasReason(client.GetServerInfo().status(), kNoTokens));
}

TEST(ServingTest, NonLoopbackAddressRequiresTlsAndAuthentication) {
  for (const char* address : {"127.0.0.1:1", "127.9.9.9:1", "localhost:1", "[::1]:1"}) {
    ABSL_EXPECT_OK(MakeCredentials({}, address)) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "127.0.0.1.example:1", "192.0.2.1:1"}) {
    EXPECT_THAT(MakeCredentials({}, address), IsInvalid("--insecure")) << address;
    EXPECT_THAT(MakeCredentials({.token_file = "t"}, address), IsInvalid("--insecure"));
    EXPECT_THAT(MakeCredentials({.tls = {"c", "k"}}, address), IsInvalid("--insecure"));
    ABSL_EXPECT_OK(MakeCredentials({.insecure = true}, address));
  }
}

}  // namespace
}  // namespace recon::rpc
