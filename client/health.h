#pragma once

#include "absl/status/status.h"
#include "client/connection.h"

namespace recon {

// Returns UNAVAILABLE unless the standard gRPC health check reports SERVING.
absl::Status CheckHealth(Connection& connection);

}  // namespace recon
