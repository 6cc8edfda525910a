// Converts between [1, H, W] tensors and single-channel OpenCV matrices.
#pragma once

#include <ATen/ATen.h>

#include <opencv2/core/mat.hpp>

namespace recon::tensor {

// Returns a copy of the bool or fp32 `plane`, which may be on any device. A bool becomes a byte of
// 0 or 1.
cv::Mat ToMat(const at::Tensor& plane);

// Returns a CPU copy of `matrix`, whose elements are bytes, int32 or fp32.
at::Tensor FromMat(const cv::Mat& matrix);

}  // namespace recon::tensor
