// Copies between Pixels and [C, H, W] tensors on the CPU.
#pragma once

#include <ATen/ATen.h>

#include "common/image/image.h"

namespace recon::tensor {

at::Tensor ToTensor(const Pixels& pixels);
Pixels ToPixels(const at::Tensor& values);

}  // namespace recon::tensor
