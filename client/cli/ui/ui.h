// `recon ui`: serves the page on loopback, and forwards its calls to the server.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/client.h"

namespace recon {

struct UiOptions {
  // A person is waiting, so an unavailable server is reported sooner than in a batch.
  ServerOptions server = {.connection = {.retry_for = absl::Seconds(15)}};
  uint16_t port = 8400;
};

void AddCommandFlags(CLI::App& command, UiOptions& options);

// Runs until the process is terminated.
absl::Status RunCommand(const Client& client, const UiOptions& options);

}  // namespace recon
