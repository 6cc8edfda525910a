// Parses the command line of `recon` and dispatches to a command.
#pragma once

#include <variant>

#include "absl/status/status.h"
#include "client/cli/compare/compare.h"
#include "client/cli/degrade.h"
#include "client/cli/health.h"
#include "client/cli/info.h"
#include "client/cli/restore_options.h"
#include "client/cli/score.h"
#include "client/cli/ui/ui.h"

namespace recon {

// Each alternative has a `server` member and overloads of AddCommandFlags and RunCommand.
using CommandOptions = std::variant<RestoreOptions, DegradeOptions, ScoreOptions, CompareOptions,
                                    UiOptions, InfoOptions, HealthOptions>;

// Returns the selected command's options, or the exit code after printing help, the version or a
// usage error.
std::variant<CommandOptions, int> ParseCommandLine(int argc, char** argv);

// Connects to the server, runs the command, writes its files and prints its result.
absl::Status DispatchCommand(const CommandOptions& command);

}  // namespace recon
