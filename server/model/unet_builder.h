// Builds a U-Net of any family from weights with their published names.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/model/state_dict.h"
#include "server/model/unet.h"

namespace recon::model {

// Returns an error that names the tensor if one is missing, unused, non-finite or of the wrong
// shape.
absl::StatusOr<std::unique_ptr<UNet>> BuildUNet(const UNetConfig& config, StateDict weights,
                                                std::shared_ptr<const kernels::Kernels> kernels);

// Returns random values for every tensor of `config`, scaled to keep activations near 1. Used to
// check and benchmark a network whose weights are unavailable.
StateDict MakeRandomWeights(const UNetConfig& config, uint64_t seed);

}  // namespace recon::model
