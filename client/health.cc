#include "client/health.h"

#include "common/grpc_status.h"
#include "common/status.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace recon {

absl::Status CheckHealth(Connection& connection) {
  namespace health = grpc::health::v1;
  health::HealthCheckResponse response;
  RETURN_IF_ERROR(connection.Call([&](Connection::Attempt& call) {
    return FromGrpc(health::Health::Stub(call.channel).Check(&call.context, {}, &response));
  }));
  if (response.status() == health::HealthCheckResponse::SERVING) return absl::OkStatus();
  return absl::UnavailableError("the server is not ready");
}

}  // namespace recon
