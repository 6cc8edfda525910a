// Validates the tuned kernels against the reference operations before they serve requests.
#pragma once

#include <array>
#include <memory>

#include "absl/status/statusor.h"
#include "server/model/state_dict.h"
#include "server/model/unet.h"

namespace recon::model {

// Returns the network's output and input gradient, both on the CPU. Each tile of `x` uses a
// different timestep and window phase.
std::array<at::Tensor, 2> ComputeOutputAndGradient(const Prior& prior, const at::Tensor& x,
                                                   const at::Tensor& cotangent);

struct CheckedUNet {
  std::unique_ptr<UNet> unet;
  absl::Status rejection;  // If not OK, the reason why `unet` uses the reference operations.
};

// Builds the network on `tuned` and on the reference operations for its device, and runs both
// forward and backward, at several sizes and often enough for recordings to be replayed. Returns
// the tuned network, unless it fails or its error exceeds bf16 rounding error; then returns the
// reference network.
absl::StatusOr<CheckedUNet> BuildCheckedUNet(const UNetConfig& config, const StateDict& weights,
                                             std::shared_ptr<const kernels::Kernels> tuned);

}  // namespace recon::model
