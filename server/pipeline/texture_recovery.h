// Restores faint texture, such as fur, that blind denoising has mistaken for noise.
#pragma once

#include <ATen/ATen.h>

namespace recon::pipeline {

// Noise is independent of the image. Where the removed signal correlates with the detail that
// remains, part of it was texture, so its brightness is added back at half the resolution.
class TextureRecoverer {
 public:
  // `noisy` is the [C, H, W] image to denoise, on 0..1.
  explicit TextureRecoverer(const at::Tensor& noisy);

  // Modifies `denoised` in place. It has the shape of `noisy`.
  void AddTexture(const at::Tensor& denoised) const;

 private:
  at::Tensor noisy_brightness_;
};

}  // namespace recon::pipeline
