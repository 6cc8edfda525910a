// Resources shared by the CPU operations: the SIMD routines, memory and threads.
#pragma once

#include <ATen/ATen.h>

#include "absl/functional/function_ref.h"
#include "server/kernels/cpu/simd.h"

namespace recon::kernels::cpu {

struct CpuContext {
  const SimdRoutines* simd;
  at::ScalarType type;  // Element type of feature maps.

  // Returns an uninitialised tensor allocated in the workspace.
  at::Tensor AllocateTensor(at::IntArrayRef sizes) const;

  // Packs contiguous fp32 [count, rows, columns] as [panel][count], each in SimdRoutines::pack's
  // format.
  at::Tensor PackMatrices(const at::Tensor& matrices) const;

  // Returns the data pointer of `map`, or null if it is undefined. Throws unless it is a contiguous
  // [1, H, W, C] CPU tensor of `type`.
  void* GetMapData(const at::Tensor& map) const;
};

// Runs task(0) to task(count - 1) on ATen's threads. Each idle thread claims the next index.
void RunTasks(int64_t count, absl::FunctionRef<void(int64_t)> task);

}  // namespace recon::kernels::cpu
