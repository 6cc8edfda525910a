// recon: the command-line client.
#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "client/cli/commands.h"
#include "client/cli/exit_code.h"
#include "common/termination.h"

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws for invalid flag definitions.
int main(int argc, char** argv) {
  absl::InitializeLog();
  // The libraries' own logs would repeat the error that is reported below.
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  // The server cancels a job when its stream closes, so exiting is sufficient.
  recon::ExitOnTerminationSignal("\nrecon: cancelled\n");

  const auto parsed = recon::ParseCommandLine(argc, argv);
  if (const int* code = std::get_if<int>(&parsed)) return *code;
  const absl::Status status = recon::DispatchCommand(std::get<recon::CommandOptions>(parsed));
  if (!status.ok()) std::cerr << "recon: " << status.message() << '\n';
  return recon::GetExitCode(status);
}
