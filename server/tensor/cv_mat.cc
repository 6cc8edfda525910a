#include "server/tensor/cv_mat.h"

#include <mutex>
#include <opencv2/core/utility.hpp>

namespace recon::tensor {
namespace {

at::Tensor ViewAsTensor(const cv::Mat& matrix) {
  const int type = matrix.type();
  TORCH_CHECK(matrix.isContinuous() && (type == CV_8U || type == CV_32S || type == CV_32F));
  const at::ScalarType wide_type = type == CV_32S ? at::kInt : at::kFloat;
  return at::from_blob(matrix.data, {1, matrix.rows, matrix.cols},
                       type == CV_8U ? at::kByte : wide_type);
}

}  // namespace

cv::Mat ToMat(const at::Tensor& plane) {
  // OpenCV would otherwise start a team of threads in every request thread, beside the worker's.
  static std::once_flag serial_flag;
  std::call_once(serial_flag, cv::setNumThreads, 1);

  const bool is_bool = plane.scalar_type() == at::kBool;
  const cv::Mat matrix(static_cast<int>(plane.size(1)), static_cast<int>(plane.size(2)),
                       is_bool ? CV_8U : CV_32F);
  ViewAsTensor(matrix).copy_(is_bool ? plane.view(at::kByte) : plane);
  return matrix;
}

at::Tensor FromMat(const cv::Mat& matrix) { return ViewAsTensor(matrix).clone(); }

}  // namespace recon::tensor
