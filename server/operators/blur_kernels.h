// Point-spread functions: [h, w] with a sum of 1. Invalid arguments return INVALID_ARGUMENT.
#pragma once

#include <ATen/ATen.h>

#include "absl/status/statusor.h"

namespace recon::operators {

absl::Status CheckKernelSize(int64_t height, int64_t width);

// Scales a user's `kernel` to a sum of 1. Fails if it is too large or is not a blur kernel.
absl::StatusOr<at::Tensor> NormalizeKernel(const at::Tensor& kernel);

// Truncated at four standard deviations.
absl::StatusOr<at::Tensor> MakeGaussianKernel(double std);

// A straight line at constant speed, `degrees` anticlockwise from the horizontal.
absl::StatusOr<at::Tensor> MakeMotionKernel(double length, double degrees);

// A uniform disc.
absl::StatusOr<at::Tensor> MakeDefocusKernel(double radius);

}  // namespace recon::operators
