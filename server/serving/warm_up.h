#pragma once

#include "absl/status/statusor.h"
#include "server/model/prior.h"

namespace recon::serving {

// Runs on the calling thread the initialization that would otherwise delay the first jobs: on a CPU
// it packs the weights, and on a GPU it loads the libraries' kernels and records graphs for the
// common shapes. Returns the measured seconds per unit of Evaluation::work_done.
absl::StatusOr<double> WarmUpPrior(const model::Prior& prior);

}  // namespace recon::serving
