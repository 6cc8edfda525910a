// The server's lifecycle, from flag parsing to exit.
#pragma once

#include <functional>

#include "absl/status/statusor.h"
#include "server/app/flags.h"

namespace recon::app {

using ModelLoader = std::function<absl::StatusOr<Model>(const ModelOptions&)>;

// Serves until SIGTERM, SIGINT or a failure of the device, and returns the exit code.
int ServerMain(int argc, char** argv, const ModelLoader& load);

}  // namespace recon::app
