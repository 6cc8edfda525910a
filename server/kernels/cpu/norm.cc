#include "server/kernels/cpu/norm.h"

#include <algorithm>
#include <cmath>

namespace recon::kernels::cpu {

FoldedNorm::FoldedNorm(const GroupNorm& norm, const ConvInput& input)
    : group_channels_(norm.weight.numel() / norm.groups),
      group_size_(static_cast<double>(group_channels_ * input.sources[0].values.size(1) *
                                      input.sources[0].values.size(2))),
      mean_(norm.groups),
      inverse_std_(norm.groups, 1),
      scale_(norm.weight.numel()),
      shift_(norm.weight.numel()) {
  const int64_t channels = norm.weight.numel();
  if (norm.uses_statistics) ComputeStatistics(norm, input);
  const auto weight = norm.weight.accessor<float, 1>(), bias = norm.bias.accessor<float, 1>();
  const float* scale_shift =
      input.scale_shift.defined() ? input.scale_shift.const_data_ptr<float>() : nullptr;
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t g = c / group_channels_;
    const double scale = weight[c] * inverse_std_[g], shift = bias[c] - mean_[g] * scale;
    const double gain = scale_shift != nullptr ? 1.0 + scale_shift[c] : 1.0;
    scale_[c] = static_cast<float>(scale * gain);
    shift_[c] =
        static_cast<float>(shift * gain + (scale_shift != nullptr ? scale_shift[channels + c] : 0));
  }
}

void FoldedNorm::ComputeStatistics(const GroupNorm& norm, const ConvInput& input) {
  std::vector<double> mean_square(norm.groups);
  int64_t channel = 0;
  for (const Features& source : input.sources) {
    const auto moments = source.moments.accessor<double, 2>();
    TORCH_CHECK(channel + moments.size(1) <= norm.weight.numel(),
                "more channels than the norm has");
    for (int64_t c = 0; c < moments.size(1); ++c, ++channel) {
      mean_[channel / group_channels_] += moments[0][c] / group_size_;
      mean_square[channel / group_channels_] += moments[1][c] / group_size_;
    }
  }
  for (int64_t g = 0; g < norm.groups; ++g) {
    const double variance = std::max(mean_square[g] - mean_[g] * mean_[g], 0.0);
    inverse_std_[g] = 1 / std::sqrt(variance + norm.epsilon);
  }
}

std::array<std::vector<float>, 3> FoldedNorm::Backward(const at::Tensor& sums) const {
  if (!sums.defined()) {
    return {scale_, std::vector<float>(scale_.size()), std::vector<float>(scale_.size())};
  }
  const auto sum = sums.accessor<double, 2>();
  std::vector<float> b, c;
  for (int64_t g = 0; g < std::ssize(mean_); ++g) {
    // The group's means of e and of e (x - mean) / variance, for e = scale * du.
    double mean_gradient = 0, slope = 0;
    for (int64_t i = g * group_channels_; i < (g + 1) * group_channels_; ++i) {
      mean_gradient += scale_[i] * sum[0][i] / group_size_;
      slope += scale_[i] * (sum[1][i] - mean_[g] * sum[0][i]) / group_size_;
    }
    slope *= inverse_std_[g] * inverse_std_[g];
    b.insert(b.end(), group_channels_, static_cast<float>(-slope));
    c.insert(c.end(), group_channels_, static_cast<float>(slope * mean_[g] - mean_gradient));
  }
  return {scale_, b, c};
}

}  // namespace recon::kernels::cpu
