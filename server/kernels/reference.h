#pragma once

#include <memory>

#include "server/kernels/kernels.h"

namespace recon::kernels {

// Returns the operations implemented in plain ATen, with gradients from autograd. They run on any
// device, and are the test oracle for the tuned kernels.
std::shared_ptr<const Kernels> MakeReferenceKernels(at::Device device);

}  // namespace recon::kernels
