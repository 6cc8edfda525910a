// The estimate of x that each pass starts from.
#pragma once

#include <ATen/ATen.h>

#include "server/pipeline/plan.h"

namespace recon::pipeline {

// Computes the part of the estimate that depends on no earlier pass. It can take seconds.
void PrepareInitialEstimate(Pass& pass, const std::stop_token& stop_token);

// Completes the initial estimate from `output_image`, the pass's slice, and calls the solver's
// Start. An offset fill is written to `output_image`.
tensor::Iterations StartSolver(at::Tensor output_image, Pass& pass);

}  // namespace recon::pipeline
