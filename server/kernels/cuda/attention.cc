#include "server/kernels/cuda/attention.h"

#include <c10/cuda/CUDAException.h>

#include <vector>

#include "server/kernels/cuda/device.h"

namespace recon::kernels::cuda {
namespace {

constexpr int64_t kMaxFlashHeadChannels = 256;

// Converts feature maps to and from [pixels, heads, channels per head], with each window's pixels
// contiguous.
class WindowSequences {
 public:
  explicit WindowSequences(const AttentionInput& input)
      : input_(input),
        starts_(input.windows.rects.new_empty({input.windows.rects.numel() / 4 + 1})) {
    TORCH_CHECK(input.windows.rects.is_cuda() && input.windows.rects.is_contiguous());
    TORCH_CHECK(input.windows.rects.size(0) == input.qkv[0].size(0));
  }

  std::vector<at::Tensor> ConvertToSequences(std::vector<at::Tensor> maps) const {
    maps = RegroupMaps(maps, starts_.data_ptr<int32_t>());
    for (at::Tensor& map : maps) map = map.flatten(0, 2).unflatten(1, {input_.heads, -1});
    return maps;
  }

  std::vector<at::Tensor> ConvertToMaps(std::vector<at::Tensor> sequences) const {
    for (at::Tensor& x : sequences) x = x.contiguous().view(input_.qkv[0].sizes());
    return RegroupMaps(sequences, nullptr);
  }

  // Returns the output for `x` = {q, k, v}, or the gradients of q, k and v for `x` = {q, k, v,
  // output gradient}.
  std::vector<at::Tensor> Attend(const std::vector<at::Tensor>& x) const {
    const int64_t max_length = input_.windows.max_area;
    if (x[0].size(2) <= kMaxFlashHeadChannels) {
      const auto [out, log_sum_exp, rng_state, unused, mask] = at::_flash_attention_forward(
          x[0], x[1], x[2], starts_, starts_, max_length, max_length, 0, false, false);
      if (x.size() == 3) return {out};
      const auto [q, k, v] =
          at::_flash_attention_backward(x[3], x[0], x[1], x[2], out, log_sum_exp, starts_, starts_,
                                        max_length, max_length, 0, false, rng_state, unused);
      return {q, k, v};
    }
    const auto get_batched = [&](size_t i) { return x[i].unsqueeze(0); };
    const auto [out, log_sum_exp, seed, offset, max_q_length, max_k_length] =
        at::_efficient_attention_forward(get_batched(0), get_batched(1), get_batched(2), {},
                                         starts_, starts_, max_length, max_length, 0, 0,
                                         x.size() > 3);
    if (x.size() == 3) return {out};
    const auto [q, k, v, bias] = at::_efficient_attention_backward(
        get_batched(3), get_batched(0), get_batched(1), get_batched(2), {}, out, starts_, starts_,
        max_length, max_length, log_sum_exp, 0, seed, offset, 0, false);
    return {q, k, v};
  }

 private:
  std::vector<at::Tensor> RegroupMaps(const std::vector<at::Tensor>& maps, int32_t* starts) const {
    const auto get_size = [&](int64_t axis) { return static_cast<int>(input_.qkv[0].size(axis)); };
    Regrouping call{.batch = get_size(0),
                    .height = get_size(1),
                    .width = get_size(2),
                    .channels = get_size(3),
                    .windows = input_.windows.rects.data_ptr<int32_t>(),
                    .count = static_cast<int>(input_.windows.rects.size(1)),
                    .downscale = static_cast<int>(input_.windows.downscale),
                    .starts = starts};
    std::vector<at::Tensor> regrouped;
    for (size_t i = 0; i < maps.size(); ++i) {
      TORCH_CHECK(maps[i].sizes() == input_.qkv[0].sizes());
      if (i > 0 && maps[i].is_same(maps[i - 1])) {  // With one head, k is v.
        regrouped.push_back(regrouped.back());
        continue;
      }
      call.from[call.maps] = MapData(maps[i]);
      call.to[call.maps++] = MapData(regrouped.emplace_back(at::empty_like(maps[i])));
    }
    C10_CUDA_CHECK(Regroup(GetLaunchContext(), call));
    return regrouped;
  }

  const AttentionInput& input_;
  at::Tensor starts_;
};

}  // namespace

at::Tensor Attend(const AttentionInput& input) {
  const WindowSequences sequences(input);
  const auto& [q, k, v] = input.qkv;
  return sequences.ConvertToMaps(sequences.Attend(sequences.ConvertToSequences({q, k, v})))[0];
}

std::array<at::Tensor, 3> AttendBackward(const AttentionInput& input, const at::Tensor& gradient) {
  const WindowSequences sequences(input);
  const auto& [q, k, v] = input.qkv;
  const auto gradients =
      sequences.ConvertToMaps(sequences.Attend(sequences.ConvertToSequences({q, k, v, gradient})));
  return {gradients[0], gradients[1], gradients[2]};
}

}  // namespace recon::kernels::cuda
