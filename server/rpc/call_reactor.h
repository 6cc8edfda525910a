// The transport of one call. gRPC's typed API receives a whole request before any handler runs, so
// the calls use its generic API, which starts a handler when the headers arrive.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/generic/callback_generic_service.h>

#include <functional>
#include <memory>

#include "server/rpc/call_timer.h"
#include "server/rpc/coalescing_write_reactor.h"
#include "server/rpc/service_context.h"

namespace recon::rpc {

// A request that has been admitted and received.
struct ReceivedRequest {
  // Parses the bytes, and frees them.
  absl::Status ParseInto(google::protobuf::Message& message);

  grpc::ByteBuffer bytes;
  std::shared_ptr<scheduling::AdmissionController::Reservation> reservation;
};

class CallReactor : public grpc::ServerGenericBidiReactor {
 public:
  using RequestCallback = std::function<void(absl::StatusOr<ReceivedRequest>)>;

  // Both arguments must outlive the call.
  CallReactor(ServiceContext& service_context, grpc::CallbackServerContext& context)
      : service_context_(service_context), context_(context) {}

  // Checks the token, reserves a slot of `kind`, and only then reads the request, within the memory
  // limit and the upload timeout. Calls `callback` exactly once. It must not block.
  void ReadRequest(scheduling::AdmissionController::Kind kind, RequestCallback callback);

 protected:
  // Cancels the call unless the client accepts `message` within the client timeout.
  void StartWrite(const google::protobuf::Message* message);
  void OnWriteDone(bool ok) override;

 private:
  void OnSlowUpload();
  void OnReadDone(bool ok) override;
  void RejectRequest(const absl::Status& status);

  ServiceContext& service_context_;
  grpc::CallbackServerContext& context_;
  CallTimer read_timer_, write_timer_;
  grpc::ByteBuffer request_bytes_, response_bytes_;

  // During the read, only the callbacks of `read_timer_` access these.
  RequestCallback on_request_;
  std::shared_ptr<scheduling::AdmissionController::Reservation> reservation_;
  std::shared_ptr<scheduling::AdmissionController::Reservation> upload_reservation_;
};

template <class Response>
using Stream = CoalescingWriteReactor<Response, CallReactor>;

}  // namespace recon::rpc
