#pragma once

#include <functional>

#include "absl/status/status.h"
#include "client/cli/restore_options.h"
#include "client/client.h"

namespace recon {

// Runs a command that calls Reconstruct: one job, or --samples jobs. `on_progress`, if set,
// receives the completed fraction; otherwise each job draws its own progress bar.
absl::Status RestoreImage(const Client& client, const RestoreOptions& options,
                          const std::function<void(double)>& on_progress = {});

}  // namespace recon
