// `recon info`: prints the server's model, device and limits.
#pragma once

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/client.h"

namespace recon {

struct InfoOptions {
  ServerOptions server;
  bool json = false;
};

void AddCommandFlags(CLI::App& command, InfoOptions& options);
absl::Status RunCommand(const Client& client, const InfoOptions& options);

}  // namespace recon
