#include "server/pipeline/ringing.h"

#include <limits>

namespace recon::pipeline {
namespace {

// On 0..1. It lets the prior smooth the steps between the flat blocks of a JPEG.
constexpr double kTolerance = 2 / 255.0;

// Returns the maximum over each 3x3 neighbourhood, or infinity where `is_limited` is false.
at::Tensor ComputeUpperBounds(const at::Tensor& image, const at::Tensor& is_limited) {
  return at::where(is_limited, at::max_pool2d(image, 3, 1, 1) + kTolerance,
                   std::numeric_limits<float>::infinity());
}

}  // namespace

RingingLimiter::RingingLimiter(const at::Tensor& input) {
  const at::Tensor equal_counts = at::zeros({1, input.size(1), input.size(2)}, at::kByte);
  for (const int64_t axis : {1, 2}) {
    const at::Tensor is_equal = (input.diff(1, axis) == 0).all(0, /*keepdim=*/true);
    equal_counts.slice(axis, 1).add_(is_equal);
    equal_counts.slice(axis, 0, -1).add_(is_equal);
    // A line continues beyond the border.
    for (const int64_t index : {0, -1}) equal_counts.select(axis, index).add_(1);
  }
  const at::Tensor is_limited = equal_counts >= 2;
  low_ = ComputeUpperBounds(-input, is_limited).neg_();
  high_ = ComputeUpperBounds(input, is_limited);
}

void RingingLimiter::Clamp(const at::Tensor& upscaled) const {
  const int64_t factor = upscaled.size(1) / low_.size(1);
  const auto expand_columns = [&](const at::Tensor& bounds) {
    return bounds.repeat_interleave(factor, 2).unsqueeze(2);
  };
  upscaled.unflatten(1, {-1, factor}).clamp_(expand_columns(low_), expand_columns(high_));
}

}  // namespace recon::pipeline
