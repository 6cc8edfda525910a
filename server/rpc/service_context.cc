#include "server/rpc/service_context.h"

#include <algorithm>

#include "common/grpc_status.h"
#include "common/reasons.h"
#include "common/status.h"

namespace recon::rpc {

absl::StatusOr<std::shared_ptr<scheduling::AdmissionController::Reservation>>
ServiceContext::AdmitCall(const grpc::ServerContextBase& context,
                          scheduling::AdmissionController::Kind kind) {
  RETURN_IF_ERROR(CheckToken(options.access, context));
  RETURN_IF_ERROR(scheduler.closed());
  return admission_controller.AcquireReservation(kind, 0);
}

absl::StatusOr<std::shared_ptr<scheduling::AdmissionController::Reservation>>
ServiceContext::ReserveUpload() {
  return admission_controller.AcquireReservation(
      scheduling::AdmissionController::Kind::kUpload,
      std::min(kMaxRequestBytes, options.max_memory / 2 / options.GetUploadSlotCount()));
}

grpc::Status ServiceContext::MakeFinalStatus(grpc::CallbackServerContext& context,
                                             absl::Status status, std::string_view job_id) const {
  if (absl::IsResourceExhausted(status) && !HasReason(status, kTooLarge)) {
    // Cap the delay, because jobs may be cancelled and other replicas may have capacity.
    const absl::Duration delay =
        std::clamp(RetryAfter(status).value_or(
                       scheduler.EstimateRetryDelay(admission_controller.GetReservationCount())),
                   absl::Milliseconds(100), absl::Seconds(30));
    status = WithRetryAfter(status, delay);
    // The built-in retry policy of gRPC clients reads this trailer.
    context.AddTrailingMetadata("grpc-retry-pushback-ms",
                                absl::StrCat(absl::ToInt64Milliseconds(delay)));
  }
  return ToGrpc(status, job_id);
}

}  // namespace recon::rpc
