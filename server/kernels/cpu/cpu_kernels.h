#pragma once

#include <memory>

#include "server/kernels/kernels.h"

namespace recon::kernels {

// Returns kBf16 if the processor has AMX, and kInt16 otherwise.
Precision GetFastestCpuPrecision();

// Returns the tuned operations for the best instruction set that this processor supports. They
// process one image per call, on ATen's thread pool.
std::shared_ptr<const Kernels> MakeCpuKernels(Precision precision = Precision::kFp32);

}  // namespace recon::kernels
