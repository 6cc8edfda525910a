#pragma once

#include <ATen/ATen.h>

#include <stop_token>

namespace recon::inpainting {

// Fills the pixels of `image` where `known_mask` is 0, without the prior. It continues edges and
// stripes across a gap of a few tens of pixels. It runs on the CPU, in time proportional to the
// missing area.
at::Tensor Extrapolate(const at::Tensor& image, const at::Tensor& known_mask,
                       const std::stop_token& stop_token = {});

}  // namespace recon::inpainting
