// The real service on loopback, with a fake prior.
#pragma once

#include <grpcpp/create_channel.h>

#include "client/client.h"
#include "common/grpc_status.h"
#include "server/rpc/server.h"
#include "tests/support/priors.h"

namespace recon {

using Request = v1::ReconstructRequest;

inline v1::Image MakeTensorImage(const at::Tensor& values) {
  v1::Image image;
  v1::Tensor& tensor = *image.mutable_tensor();
  tensor.set_height(values.size(0));
  tensor.set_width(values.size(1));
  tensor.set_channels(values.size(2));
  tensor.mutable_values()->Add(values.data_ptr<float>(), values.data_ptr<float>() + values.numel());
  return image;
}

inline Request MakeDeblurRequest(int64_t side = 20, int64_t channels = 3) {
  Request request;
  *request.mutable_image() = MakeTensorImage(at::rand({side, side, channels}));
  request.mutable_degradation()->mutable_blur()->set_gaussian_std(1);
  return request;
}

class CountingMonitor final : public scheduling::Monitor {
 public:
  void OnEnd(const scheduling::JobLabels& /*labels*/, const absl::Status& /*status*/,
             absl::Duration /*elapsed*/) override {
    ++ended;
    ended.notify_all();
  }
  void OnResume() override { ++resumes; }
  void OnPreviewDropped() override { ++dropped_previews; }

  void WaitForEndedJobs(int job_count) const {
    for (int ended_count = ended; ended_count < job_count; ended_count = ended)
      ended.wait(ended_count);
  }

  std::atomic<int> ended = 0, resumes = 0, dropped_previews = 0;
};

// A streaming call whose messages the test reads explicitly.
struct Call {
  // Reads the remaining messages and returns the final status.
  absl::Status Finish() {
    while (!status && Read()) continue;
    if (!status) status = FromGrpc(reader->Finish());
    return *status;
  }
  bool Read() {
    v1::ReconstructResponse next;
    if (!reader->Read(&next)) return false;
    messages.push_back(std::move(next));
    return true;
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::ReconstructResponse>> reader;
  std::vector<v1::ReconstructResponse> messages;
  std::optional<absl::Status> status;
};

struct Replica {
  explicit Replica(rpc::ServiceOptions options = {}, const std::string& listen = "127.0.0.1:0")
      : server(GetValueOrThrow(
            rpc::Server::Start({listen, "127.0.0.1:0"}, std::move(options), prior, monitor))) {}
  ~Replica() { prior.Open(); }

  // Returns after the first message, if there is one.
  std::unique_ptr<Call> StartCall(const Request& request) const {
    auto call = std::make_unique<Call>();
    call->reader = stub->Reconstruct(&call->context, request);
    call->Read();
    return call;
  }

  GatedPrior prior;
  CountingMonitor monitor;
  std::unique_ptr<rpc::Server> server;
  std::string address = absl::StrCat("127.0.0.1:", server->port());
  Client client{address, {.retry_for = absl::ZeroDuration()}};
  std::unique_ptr<v1::Reconstructor::Stub> stub =
      v1::Reconstructor::NewStub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
};

}  // namespace recon
