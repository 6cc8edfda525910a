#include "client/cli/health.h"

#include "client/cli/flags.h"
#include "client/health.h"

namespace recon {

void AddCommandFlags(CLI::App& command, HealthOptions& options) {
  AddConnectionFlags(command, options.server);
}

absl::Status RunCommand(const Client& client, const HealthOptions& /*options*/) {
  return CheckHealth(client.connection());
}

}  // namespace recon
