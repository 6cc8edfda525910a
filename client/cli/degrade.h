// `recon degrade`: applies a degradation to a clean image.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/client.h"

namespace recon {

struct DegradeOptions {
  ServerOptions server;
  JobOptions job;
  std::string mask_out;
};

void AddCommandFlags(CLI::App& command, DegradeOptions& options);
absl::Status RunCommand(const Client& client, const DegradeOptions& options);

}  // namespace recon
