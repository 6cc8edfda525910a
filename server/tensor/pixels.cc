#include "server/tensor/pixels.h"

namespace recon::tensor {

at::Tensor ToTensor(const Pixels& pixels) {
  return at::from_blob(const_cast<float*>(pixels.values.data()),
                       {pixels.height, pixels.width, pixels.channels})
      .permute({2, 0, 1})
      .clone(at::MemoryFormat::Contiguous);
}

Pixels ToPixels(const at::Tensor& values) {
  Pixels pixels{values.size(1), values.size(2), values.size(0), std::vector<float>(values.numel())};
  at::from_blob(pixels.values.data(), {pixels.height, pixels.width, pixels.channels})
      .copy_(values.permute({1, 2, 0}));
  return pixels;
}

}  // namespace recon::tensor
