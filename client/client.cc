#include "client/client.h"

#include <random>
#include <utility>

#include "common/grpc_status.h"
#include "common/limits.h"
#include "common/reasons.h"
#include "common/status.h"
#include "recon/v1/reconstructor.grpc.pb.h"

namespace recon {
namespace {

using Stub = v1::Reconstructor::Stub;

constexpr double kCheckpointSeconds = 5;

// A proxy can close a stream with status OK before the result arrives.
absl::Status CheckStreamComplete(const grpc::Status& status, bool has_result) {
  if (!status.ok() || has_result) return FromGrpc(status);
  return absl::UnavailableError("the stream ended before its result");
}

bool HasCheckpoint(const v1::ReconstructRequest& request) {
  return !request.checkpoint().empty() || !request.checkpoint_parts().empty();
}

}  // namespace

Client::Client(std::string address, ConnectionOptions options)
    : connection_(std::make_unique<Connection>(std::move(address), std::move(options))) {}

absl::StatusOr<Client::Restored> Client::Reconstruct(v1::ReconstructRequest request,
                                                     const Observer& observe) const {
  if (!request.has_seed() && !HasCheckpoint(request)) request.set_seed(std::random_device()());
  if (!request.has_checkpoint_every_seconds()) {
    request.set_checkpoint_every_seconds(kCheckpointSeconds);
  }
  Restored restored;
  absl::Status observer_status;
  const auto attempt = [&](Connection::Attempt& call) {
    restored = {};
    while (!request.checkpoint_parts().empty() &&
           std::cmp_greater(request.ByteSizeLong(), kMaxRequestBytes)) {
      request.mutable_checkpoint_parts()->RemoveLast();
    }
    Stub stub(call.channel);
    const auto reader = stub.Reconstruct(&call.context, request);
    bool has_result = false;
    for (v1::ReconstructResponse response; reader->Read(&response);) {
      call.admitted = true;
      if (response.has_image_part()) {
        restored.image += response.image_part();
      } else if (response.has_result()) {
        restored.result = response.result();
        has_result = true;
      } else if (response.has_checkpoint()) {
        request.set_checkpoint(std::move(*response.mutable_checkpoint()));
        call.advanced = true;
      } else if (response.has_checkpoint_part()) {
        request.add_checkpoint_parts(std::move(*response.mutable_checkpoint_part()));
        call.advanced = true;
      } else if (response.has_mask_part()) {
        restored.mask += response.mask_part();
      } else if (observe && observer_status.ok()) {
        observer_status = observe(response);
        if (!observer_status.ok()) call.context.TryCancel();
      }
    }
    absl::Status status = CheckStreamComplete(reader->Finish(), has_result);
    if (!observer_status.ok()) return absl::OkStatus();
    if (!HasReason(status, kBadCheckpoint) || !HasCheckpoint(request)) return status;
    request.clear_checkpoint();
    request.clear_checkpoint_parts();
    return WithRetryAfter(status, absl::ZeroDuration());
  };
  RETURN_IF_ERROR(connection_->Call(attempt));
  RETURN_IF_ERROR(observer_status);
  return restored;
}

absl::StatusOr<Client::Degraded> Client::Degrade(const v1::DegradeRequest& request) const {
  Degraded degraded;
  RETURN_IF_ERROR(connection_->Call([&](Connection::Attempt& call) {
    degraded = {};
    Stub stub(call.channel);
    const auto reader = stub.Degrade(&call.context, request);
    for (v1::DegradeResponse response; reader->Read(&response);) {
      degraded.image += response.image_part();
      degraded.mask += response.mask_part();
      if (response.has_result()) degraded.result = response.result();
    }
    return CheckStreamComplete(reader->Finish(), degraded.result.has_shape());
  }));
  return degraded;
}

absl::StatusOr<v1::ScoreResponse> Client::Score(const v1::ScoreRequest& request) const {
  v1::ScoreResponse response;
  RETURN_IF_ERROR(connection_->Call([&](Connection::Attempt& call) {
    return FromGrpc(Stub(call.channel).Score(&call.context, request, &response));
  }));
  return response;
}

absl::StatusOr<v1::GetServerInfoResponse> Client::GetServerInfo() const {
  v1::GetServerInfoResponse response;
  RETURN_IF_ERROR(connection_->Call([&](Connection::Attempt& call) {
    return FromGrpc(Stub(call.channel).GetServerInfo(&call.context, {}, &response));
  }));
  return response;
}

}  // namespace recon
