// The discrete cosine transform of type II, as matrices.
#pragma once

#include <ATen/ATen.h>

namespace recon::tensor {

// Returns [size, count]: each cosine of the transform of length `size`, sampled at `count`
// unit-spaced positions starting at `first`.
at::Tensor SampleDctCosines(int64_t size, double first, int64_t count);

// Returns the orthonormal [size, size] transform.
at::Tensor MakeDctBasis(int64_t size);

}  // namespace recon::tensor
