#include "server/kernels/cuda/filter.h"

#include <utility>

namespace recon::kernels::cuda {

Filter::Filter(const ConvSpec& spec, bool upsamples)
    : stride_(upsamples          ? Resample::kUp
              : spec.stride == 2 ? Resample::kDown
                                 : Resample::kNone) {
  at::Tensor w = spec.weight.to(at::kCUDA);
  if (upsamples) {
    // Taps that read two copies of the same pixel are summed, which leaves 4 of 9 products.
    for (const int64_t axis : {2, 3}) {
      const at::Tensor zero_taps = at::zeros_like(w.narrow(axis, 0, 1));
      w = at::cat({w, zero_taps}, axis) + at::cat({zero_taps, w}, axis);
    }
  } else if (spec.stride == 2) {
    const int64_t padding_before = spec.pad_one_side ? 1 : 0;
    w = at::constant_pad_nd(
        w, {padding_before, 1 - padding_before, padding_before, 1 - padding_before});
  }
  const auto get_channel_padding = [&](int64_t axis) {
    return RoundUp(w.size(axis), kLane) - w.size(axis);
  };
  w = at::constant_pad_nd(w, {0, 0, 0, 0, 0, get_channel_padding(1), 0, get_channel_padding(0)})
          .to(at::kBFloat16);
  forward_weights_ = w.permute({0, 2, 3, 1}).contiguous();
  adjoint_weights_ = w.flip({2, 3}).permute({1, 2, 3, 0}).contiguous();
}

Filter Filter::Adjoint() const {
  Filter adjoint = *this;
  std::swap(adjoint.forward_weights_, adjoint.adjoint_weights_);
  adjoint.stride_ = GetAdjointResample(stride_);
  return adjoint;
}

Weights Filter::weights() const {
  return {forward_weights_.data_ptr(), static_cast<int>(forward_weights_.size(1)), stride_};
}

at::Tensor Filter::NewOutput(const Input& input) const {
  TORCH_CHECK(input.channels == forward_weights_.size(3));
  return forward_weights_.new_empty({input.batch, ComputeResampledSide(stride_, input.height),
                                     ComputeResampledSide(stride_, input.width),
                                     forward_weights_.size(0)});
}

at::Tensor Filter::Convolve(const at::Tensor& map) const {
  const auto permute_to_nchw = [](const at::Tensor& tensor) {
    return tensor.permute({0, 3, 1, 2});
  };
  const int64_t stride = stride_ == Resample::kNone ? 1 : 2,
                padding = forward_weights_.size(1) > 1 ? 1 : 0;
  const at::Tensor out =
      stride_ == Resample::kUp
          ? at::conv_transpose2d(permute_to_nchw(map), permute_to_nchw(adjoint_weights_), {},
                                 stride, padding)
          : at::conv2d(permute_to_nchw(map), permute_to_nchw(forward_weights_), {}, stride,
                       padding);
  return out.permute({0, 2, 3, 1}).contiguous();
}

}  // namespace recon::kernels::cuda
