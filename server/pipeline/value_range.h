// The range of sample values that is mapped to black..white for the prior. The prior works only on
// 0..1 at a photo's contrast, but a 16-bit file may hold 10 or 12 bits, and floats may have any
// scale.
#pragma once

#include <ATen/ATen.h>

#include "absl/status/status.h"
#include "common/image/image.h"

namespace recon::pipeline {

// On the scale of Pixels.
struct ValueRange {
  double span() const { return white - black; }
  bool is_nominal() const { return black == 0 && white == 1; }
  // Maps black..white to 0..1, and back. Either may return `values` itself.
  at::Tensor Normalize(const at::Tensor& values) const;
  at::Tensor Denormalize(const at::Tensor& values) const;

  double black = 0;
  double white = 1;
};

struct ValueRangeOptions {
  at::Tensor missing;     // bool [1, H, W]: pixels to ignore. May be undefined.
  bool sharpens = false;  // Whether the result's peaks can exceed the image's.
};

// Returns 0..1 for an 8-bit image, and for any other that uses that range. Rare values far from the
// rest, such as hot pixels, may lie outside the result. It depends only on visible pixels.
ValueRange ChooseValueRange(const Image& image, const ValueRangeOptions& options);

// Returns the signed distance of each of the normalized `values` outside 0..1, or 0 where noise of
// `noise_std` explains it. Undefined if all are 0.
at::Tensor ComputeOutlierExcess(const at::Tensor& values, double noise_std);

// INVALID_ARGUMENT if `noise_std` exceeds both 1 and the span of `range`.
absl::Status CheckNoise(double noise_std, const ValueRange& range);

// INVALID_ARGUMENT if `format` would clip the values of `image`, or round them to a few levels.
absl::Status CheckFormatHoldsRange(const Image& image, const ValueRange& range, ImageFormat format);

}  // namespace recon::pipeline
