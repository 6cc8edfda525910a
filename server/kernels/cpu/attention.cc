#include "server/kernels/cpu/attention.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <vector>

namespace recon::kernels::cpu {
namespace {

// Returns the number of chunks to split each window's queries into. Every chunk packs the keys
// again, so chunks have a minimum size.
int64_t CountQueryChunks(const std::vector<Rect>& windows, int64_t heads) {
  constexpr int64_t kMinQueries = 32;
  const int64_t min_area = std::ranges::min(windows, {}, &Rect::area).area();
  const int64_t threads_per_head = at::get_num_threads() / (std::ssize(windows) * heads);
  return std::max<int64_t>(1, std::min(threads_per_head, min_area / kMinQueries));
}

void RunHeads(const CpuContext& context, const AttentionInput& input,
              const std::vector<Rect>& windows, int64_t chunk_count,
              absl::FunctionRef<void(const AttentionTask&, int64_t chunk)> run) {
  const auto& [q, k, v] = input.qkv;
  TORCH_CHECK(q.sizes() == k.sizes() && q.sizes() == v.sizes());
  const AttentionTask base_task{
      .qkv = {context.GetMapData(q), context.GetMapData(k), context.GetMapData(v)},
      .width = q.size(2),
      .channels = q.size(3),
      .head_channels = q.size(3) / input.heads};
  RunTasks(std::ssize(windows) * input.heads * chunk_count, [&](int64_t i) {
    const int64_t chunk = i % chunk_count, head = i / chunk_count;
    AttentionTask task = base_task;
    task.window = windows[head / input.heads];
    task.first_channel = head % input.heads * task.head_channels;
    task.begin = chunk * task.window.area() / chunk_count;
    task.end = (chunk + 1) * task.window.area() / chunk_count;
    run(task, chunk);
  });
}

}  // namespace

at::Tensor Attend(const CpuContext& context, const AttentionInput& input) {
  const at::Tensor out = context.AllocateTensor(input.qkv[0].sizes());
  const std::vector<Rect> windows = input.windows.GetImageWindows(0);
  RunHeads(context, input, windows, CountQueryChunks(windows, input.heads),
           [&](const AttentionTask& task, int64_t) { context.simd->attend(task, out.data_ptr()); });
  return out;
}

std::array<at::Tensor, 3> AttendBackward(const CpuContext& context, const AttentionInput& input,
                                         const at::Tensor& gradient) {
  const at::IntArrayRef sizes = input.qkv[0].sizes();
  TORCH_CHECK(gradient.sizes() == sizes);
  const void* gradient_data = context.GetMapData(gradient);
  const std::vector<Rect> windows = input.windows.GetImageWindows(0);
  const int64_t chunk_count = CountQueryChunks(windows, input.heads);
  const at::Tensor dq = context.AllocateTensor(sizes);
  std::vector<at::Tensor> dk(chunk_count), dv(chunk_count);
  for (int64_t i = 0; i < chunk_count; ++i) {
    dk[i] = context.AllocateTensor(sizes);
    dv[i] = context.AllocateTensor(sizes);
  }
  RunHeads(context, input, windows, chunk_count, [&](const AttentionTask& task, int64_t chunk) {
    context.simd->attend_backward(task, gradient_data,
                                  {dq.data_ptr(), dk[chunk].data_ptr(), dv[chunk].data_ptr()});
  });
  for (int64_t i = 1; i < chunk_count; ++i) {
    dk[0].add_(dk[i]);
    dv[0].add_(dv[i]);
  }
  return {dq, dk[0], dv[0]};
}

}  // namespace recon::kernels::cpu
