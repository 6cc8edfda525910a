// `recon score`: measures an image against a reference.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/client.h"

namespace recon {

struct ScoreOptions {
  ServerOptions server;
  std::string input;  // "-" is standard input.
  std::string reference;
  bool json = false;
};

void AddCommandFlags(CLI::App& command, ScoreOptions& options);
absl::Status RunCommand(const Client& client, const ScoreOptions& options);

}  // namespace recon
