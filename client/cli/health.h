// `recon health`: checks that the server is ready.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/client.h"

namespace recon {

struct HealthOptions {
  ServerOptions server;
};

void AddCommandFlags(CLI::App& command, HealthOptions& options);
absl::Status RunCommand(const Client& client, const HealthOptions& options);

}  // namespace recon
