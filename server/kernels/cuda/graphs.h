// CUDA graphs, which avoid per-kernel launches and synchronization on the host.
#pragma once

#include <functional>
#include <memory>

#include "server/kernels/device_loop.h"

namespace recon::kernels::cuda {

// Implements Kernels::Record.
std::function<void()> Record(const std::function<void()>& work);

// Returns a runner that builds a CUDA graph with a conditional node for each loop.
std::unique_ptr<DeviceLoopRunner> MakeLoopRunner();

}  // namespace recon::kernels::cuda
