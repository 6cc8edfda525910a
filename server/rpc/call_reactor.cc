#include "server/rpc/call_reactor.h"

#include <grpcpp/impl/proto_utils.h>

#include <utility>

#include "absl/strings/str_format.h"
#include "common/reasons.h"
#include "server/rpc/memory_estimate.h"

namespace recon::rpc {
namespace {

using Serializer = grpc::SerializationTraits<google::protobuf::Message>;

// A request's size is unknown until it has arrived, so one that takes longer than this reserves the
// maximum. All other uploads together hold no more than the network delivers in this time.
constexpr absl::Duration kMaxUnreservedUploadTime = absl::Milliseconds(100);
// The upload timeout, as a multiple of the client timeout.
constexpr int kUploadTimeoutFactor = 5;

}  // namespace

absl::Status ReceivedRequest::ParseInto(google::protobuf::Message& message) {
  if (Serializer::Deserialize(&bytes, &message).ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the request is not a ", message.GetTypeName()));
}

void CallReactor::ReadRequest(scheduling::AdmissionController::Kind kind,
                              RequestCallback callback) {
  auto reservation = service_context_.AdmitCall(context_, kind);
  if (!reservation.ok()) return callback(reservation.status());
  reservation_ = *std::move(reservation);
  on_request_ = std::move(callback);
  read_timer_.Start(kMaxUnreservedUploadTime, [this] { OnSlowUpload(); });
  StartRead(&request_bytes_);
}

void CallReactor::OnSlowUpload() {
  auto reservation = service_context_.ReserveUpload();
  if (!reservation.ok()) return RejectRequest(reservation.status());
  upload_reservation_ = *std::move(reservation);
  const absl::Duration timeout = kUploadTimeoutFactor * service_context_.options.client_timeout;
  read_timer_.Start(timeout, [this, timeout] {
    RejectRequest(Error(kUploadTimeout, absl::StrFormat("the request did not arrive within %g s",
                                                        absl::ToDoubleSeconds(timeout))));
  });
}

void CallReactor::OnReadDone(bool ok) {
  read_timer_.Cancel();
  ReceivedRequest request;
  request.bytes.Swap(&request_bytes_);
  if (!on_request_) return;
  if (!ok) {
    return RejectRequest(context_.IsCancelled()
                             ? absl::CancelledError()
                             : absl::InvalidArgumentError("the call has no request message"));
  }
  upload_reservation_.reset();
  const absl::Status status =
      reservation_->Reserve(EstimateMessageBytes(static_cast<int64_t>(request.bytes.Length())));
  if (!status.ok()) return RejectRequest(status);
  request.reservation = std::move(reservation_);
  std::exchange(on_request_, nullptr)(std::move(request));
}

void CallReactor::RejectRequest(const absl::Status& status) {
  reservation_.reset();
  upload_reservation_.reset();
  std::exchange(on_request_, nullptr)(status);
}

void CallReactor::StartWrite(const google::protobuf::Message* message) {
  bool owns_buffer = false;
  response_bytes_.Clear();
  Serializer::Serialize(*message, &response_bytes_, &owns_buffer);
  write_timer_.Start(service_context_.options.client_timeout, [this] { context_.TryCancel(); });
  grpc::ServerGenericBidiReactor::StartWrite(&response_bytes_);
}

void CallReactor::OnWriteDone(bool /*ok*/) { write_timer_.Cancel(); }

}  // namespace recon::rpc
