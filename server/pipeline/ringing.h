// Prevents halos when a screenshot or a drawing is upscaled.
#pragma once

#include <ATen/ATen.h>

namespace recon::pipeline {

// A pixel that equals two of its four neighbours is in a flat area or on a drawn line, which is
// rare in a photo. Its upscaled values must stay within the range of its 3x3 neighbourhood, give or
// take two 8-bit levels.
class RingingLimiter {
 public:
  // `input` is the [C, h, w] image to upscale.
  explicit RingingLimiter(const at::Tensor& input);

  // Clamps `upscaled` in place. Its sides are a multiple of the input's.
  void Clamp(const at::Tensor& upscaled) const;

 private:
  at::Tensor low_;
  at::Tensor high_;
};

}  // namespace recon::pipeline
