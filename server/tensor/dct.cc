#include "server/tensor/dct.h"

namespace recon::tensor {

at::Tensor SampleDctCosines(int64_t size, double first, int64_t count) {
  const at::Tensor positions = at::arange(count, at::kDouble) + first;
  return at::outer(at::arange(size, at::kDouble) * (M_PI / static_cast<double>(size)), positions)
      .cos()
      .to(at::kFloat);
}

at::Tensor MakeDctBasis(int64_t size) {
  const at::Tensor cosines = SampleDctCosines(size, 0.5, size);
  return cosines / cosines.norm(2, 1, /*keepdim=*/true);
}

}  // namespace recon::tensor
