// Errors on the wire: a canonical code, a message, and google.rpc's ErrorInfo and RetryInfo.
#pragma once

#include <grpcpp/support/status.h>

#include <string_view>

#include "absl/status/status.h"

namespace recon {

grpc::Status ToGrpc(const absl::Status& status, std::string_view job_id = "");

// The result has a reason payload only if the error came from a recon-server, not from a proxy or
// the network.
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace recon
