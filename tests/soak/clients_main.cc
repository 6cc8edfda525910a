// Runs many concurrent clients, some of which misbehave. Fails if a call ends with an unexpected
// status, an output image differs from an earlier run of the same job, or a health check is too
// slow. Started by tests/soak/run.sh.
#include <grpcpp/create_channel.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "client/health.h"
#include "common/grpc_status.h"
#include "common/image/image.h"
#include "common/reasons.h"
#include "recon/v1/reconstructor.grpc.pb.h"

namespace recon {
namespace {

enum class ClientBehavior : std::uint8_t {
  kRead,
  kCancel,
  kTimeOut,
  kStall,
  kStallAndCancel,
  kSendInvalidRequest
};
constexpr std::array kBehaviorNames = {"read",  "cancel",           "timeout",
                                       "stall", "stall and cancel", "invalid request"};
constexpr uint32_t kDistinctJobCount = 48;

v1::ReconstructRequest MakeRequest(uint32_t job_index) {
  std::mt19937 random(job_index);
  const int64_t side = 24 + 8 * (job_index % 7);
  Pixels pixels{side, side + 3, 3, std::vector<float>(side * (side + 3) * 3)};
  for (float& value : pixels.values) value = std::uniform_real_distribution(0.3F, 0.6F)(random);
  v1::ReconstructRequest request;
  request.mutable_image()->set_file(Image(pixels).Encode(ImageFormat::kPng).value());
  request.set_seed(job_index);
  request.set_preview_every(1);
  request.set_checkpoint_every_seconds(0);
  v1::Degradation& degradation = *request.mutable_degradation();
  if (job_index % 3 == 0) degradation.mutable_blur()->set_gaussian_std(1);
  if (job_index % 3 == 1) degradation.mutable_downscale()->set_factor(2);
  if (job_index % 3 == 2) degradation.mutable_mask()->mutable_box()->set_width(6);
  if (job_index % 3 == 2) degradation.mutable_mask()->mutable_box()->set_height(6);
  if (job_index % 4 == 0) request.mutable_solver()->mutable_dps();
  request.mutable_solver()->set_steps(job_index == 0 ? 60 : 2 + job_index % 5);
  return request;
}

void CorruptRequest(v1::ReconstructRequest& request, uint32_t variant) {
  if (variant % 4 == 0) request.mutable_image()->mutable_file()->resize(100);
  if (variant % 4 == 1) request.clear_degradation();
  if (variant % 4 == 2) request.mutable_solver()->set_steps(1'000'000);
  if (variant % 4 == 3) request.set_checkpoint("not a checkpoint");
}

bool IsExpectedStatus(ClientBehavior behavior, const absl::Status& status) {
  switch (behavior) {
    case ClientBehavior::kSendInvalidRequest:
      return HasReason(status, kInvalidArgument) || HasReason(status, kBadCheckpoint);
    case ClientBehavior::kTimeOut:
      return status.ok() || absl::IsDeadlineExceeded(status);
    case ClientBehavior::kCancel:
    case ClientBehavior::kStallAndCancel:
      return status.ok() || absl::IsCancelled(status);
    default:
      return status.ok();
  }
}

class SoakTest {
 public:
  SoakTest(std::string address, int job_count)
      : address_(std::move(address)), remaining_job_count_(job_count) {}

  void RunClient(uint32_t seed) {
    std::mt19937 random(seed);
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    // Use a small, fixed flow-control window, so that a stalled reader blocks the server's writes.
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1024);
    v1::Reconstructor::Stub stub(
        grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments));
    while (remaining_job_count_-- > 0) {
      const uint32_t behavior_index = random() % 9, job_index = random() % kDistinctJobCount;
      const ClientBehavior behavior = behavior_index < kBehaviorNames.size()
                                          ? static_cast<ClientBehavior>(behavior_index)
                                          : ClientBehavior::kRead;
      while (const auto delay = RetryAfter(RunCall(stub, behavior, job_index, random)))
        absl::SleepFor(*delay);
    }
  }

  void WatchHealth(const std::stop_token& stop) {
    Connection connection(address_, {.retry_for = absl::ZeroDuration()});
    if (!CheckHealth(connection).ok()) ++failure_count_;  // Not timed: it also connects.
    while (!stop.stop_requested()) {
      const absl::Time start = absl::Now();
      if (!CheckHealth(connection).ok()) ++failure_count_;
      health_latencies_.push_back(absl::Now() - start);
      absl::SleepFor(absl::Milliseconds(50));
    }
  }

  bool ReportResults(absl::Duration max_health_latency) {
    const absl::MutexLock lock(mutex_);
    for (const auto& [outcome, count] : outcome_counts_) {
      std::cout << absl::StrFormat("%6d %s\n", count, outcome);
    }
    std::ranges::sort(health_latencies_);
    std::cout << "health: " << health_latencies_.size() << " checks, median "
              << health_latencies_[health_latencies_.size() / 2] << ", slowest "
              << health_latencies_.back() << "\nfailures: " << failure_count_ << '\n';
    return failure_count_ == 0 && health_latencies_.back() < max_health_latency;
  }

 private:
  absl::Status RunCall(v1::Reconstructor::Stub& stub, ClientBehavior behavior, uint32_t job_index,
                       std::mt19937& random) {
    v1::ReconstructRequest request = MakeRequest(job_index);
    if (behavior == ClientBehavior::kSendInvalidRequest) CorruptRequest(request, random());
    const absl::Duration delay = absl::Milliseconds(random() % 1500);
    const uint32_t trigger_index = random() % 6;
    grpc::ClientContext context;
    if (behavior == ClientBehavior::kTimeOut)
      context.set_deadline(absl::ToChronoTime(absl::Now() + delay / 4));
    const auto reader = stub.Reconstruct(&context, request);
    std::string image;
    v1::ReconstructResponse response;
    for (uint32_t i = 0; reader->Read(&response); ++i) {
      image += response.image_part();
      if (i != trigger_index) continue;
      if (behavior == ClientBehavior::kStall || behavior == ClientBehavior::kStallAndCancel)
        absl::SleepFor(delay);
      if (behavior == ClientBehavior::kCancel || behavior == ClientBehavior::kStallAndCancel)
        context.TryCancel();
    }
    absl::Status status = FromGrpc(reader->Finish());

    const absl::MutexLock lock(mutex_);
    ++outcome_counts_[absl::StrCat(kBehaviorNames.at(static_cast<size_t>(behavior)), ": ",
                                   ReasonOf(status))];
    const bool is_reproducible =
        !status.ok() || output_images_.emplace(job_index, image).first->second == image;
    if (!is_reproducible || !(IsExpectedStatus(behavior, status) || RetryAfter(status))) {
      std::cerr << "job " << job_index
                << (is_reproducible ? ": " : " returned a different image than before: ") << status
                << '\n';
      ++failure_count_;
    }
    return status;
  }

  const std::string address_;
  std::atomic<int> remaining_job_count_, failure_count_ = 0;
  std::vector<absl::Duration> health_latencies_;
  absl::Mutex mutex_;
  std::map<std::string, int> outcome_counts_ ABSL_GUARDED_BY(mutex_);
  std::map<uint32_t, std::string> output_images_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace
}  // namespace recon

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  int port = 0, job_count = 2000, client_count = 64, health_ms = 50;
  CLI::App app("Load-tests a recon-server on loopback.");
  app.add_option("port", port)->required();
  app.add_option("--jobs", job_count, "Total number of jobs");
  app.add_option("--clients", client_count, "Number of concurrent clients");
  app.add_option("--health-ms", health_ms, "Health check latency limit, in milliseconds");
  CLI11_PARSE(app, argc, argv);

  recon::SoakTest soak(absl::StrCat("127.0.0.1:", port), job_count);
  {
    const std::jthread health([&](const std::stop_token& stop) { soak.WatchHealth(stop); });
    std::vector<std::jthread> threads(client_count);
    for (int i = 0; i < client_count; ++i) threads[i] = std::jthread([&, i] { soak.RunClient(i); });
  }
  return soak.ReportResults(absl::Milliseconds(health_ms)) ? 0 : 1;
}
