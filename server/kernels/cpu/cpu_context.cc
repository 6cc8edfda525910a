#include "server/kernels/cpu/cpu_context.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>

#include "server/kernels/cpu/workspace.h"

namespace recon::kernels::cpu {

at::Tensor CpuContext::AllocateTensor(at::IntArrayRef sizes) const {
  const auto memory = AllocateWorkspace(c10::multiply_integers(sizes) * at::elementSize(type));
  return at::from_blob(memory.get(), sizes, [memory](void*) {}, type);
}

at::Tensor CpuContext::PackMatrices(const at::Tensor& matrices) const {
  const int64_t count = matrices.size(0), rows = matrices.size(1), columns = matrices.size(2);
  const int64_t panel_count = CeilDiv(columns, kPanelWidth), panel_bytes = simd->panel_bytes(rows);
  TORCH_CHECK(matrices.is_contiguous());
  const at::Tensor packed = AllocateTensor(
      {panel_count * count * panel_bytes / static_cast<int64_t>(at::elementSize(type))});
  const float* from = matrices.const_data_ptr<float>();
  auto* to = static_cast<char*>(packed.data_ptr());
  RunTasks(panel_count * count, [&](int64_t i) {
    const int64_t first = i / count * kPanelWidth;
    simd->pack({from + i % count * rows * columns + first, rows,
                std::min(kPanelWidth, columns - first), columns},
               to + i * panel_bytes);
  });
  return packed;
}

void* CpuContext::GetMapData(const at::Tensor& map) const {
  if (!map.defined()) return nullptr;
  TORCH_CHECK(map.dim() == 4 && map.size(0) == 1 && map.is_contiguous() && map.is_cpu() &&
                  map.scalar_type() == type,
              "the CPU kernels take one contiguous ", type, " feature map, got ", map.toString(),
              map.sizes());
  return map.data_ptr();
}

void RunTasks(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, count, 1, [&](int64_t, int64_t) {
    for (int64_t i = next++; i < count; i = next++) task(i);
  });
}

}  // namespace recon::kernels::cpu
