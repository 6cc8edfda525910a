// The commands of recon-gpu. They depend only on the engine, and use the built-in model, and seeded
// random weights with the shapes of the published ones. Without a GPU they run on the CPU reference
// kernels, at small sizes.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "server/model/state_dict.h"
#include "server/model/unet.h"
#include "server/pipeline/plan.h"

namespace recon {

// `name` is "fused", "cudnn" or "reference". Without a GPU, returns the CPU reference kernels.
std::shared_ptr<const kernels::Kernels> MakeKernelsByName(const std::string& name);
// `name` is "photo", "general" or "ffhq".
const std::pair<model::UNetConfig, model::StateDict>& GetModelByName(const std::string& name);
std::unique_ptr<model::UNet> MakeNetworkByName(const std::string& name,
                                               std::shared_ptr<const kernels::Kernels> kernels);
// Returns a request to restore a synthetic image with edges and texture. `degradation` is "blur",
// "box", "pixels" or "downscale".
pipeline::JobRequest MakeDegradedRequest(const std::string& degradation, int64_t height,
                                         int64_t width, const model::Prior& prior);

// Prints a line for each check of `kernels`, and returns whether all passed. `brief` selects
// smaller sizes, for sanitizers. If `parts` is empty, all parts run.
bool RunChecks(const char* kernels, bool brief, std::span<char* const> parts);

// For each line "KERNELS NETWORK BATCH forward|gradient" on standard input, prints the duration of
// one evaluation in seconds.
void TimeEvaluations();

// Prints the end-to-end durations of jobs run through the worker.
void TimeJobs(const model::UNet& photo, const model::UNet& ffhq);

}  // namespace recon
