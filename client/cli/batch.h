#pragma once

#include "absl/status/status.h"
#include "client/cli/restore_options.h"
#include "client/client.h"

namespace recon {

// Runs a restoration command on each of `options.inputs`, or without input for `sample`.
// Multiple inputs, or a directory, are processed concurrently and written to the output directory
// under their input names. A failed file is reported and does not stop the others.
absl::Status RunCommand(const Client& client, const RestoreOptions& options);

}  // namespace recon
