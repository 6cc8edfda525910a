#pragma once

#include <c10/core/Device.h>
#include <prometheus/collectable.h>

#include <memory>

namespace recon::monitoring {

// Returns a collector that reads the process's memory and CPU time, and the memory of `device`, at
// each scrape.
std::shared_ptr<prometheus::Collectable> CollectUsage(c10::Device device);

}  // namespace recon::monitoring
