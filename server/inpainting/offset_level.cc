#include "server/inpainting/offset_level.h"

#include <algorithm>
#include <opencv2/core.hpp>

namespace recon::inpainting {

std::vector<cv::Point> OffsetLevel::ListHolePixels() const {
  std::vector<cv::Point> pixels;
  cv::findNonZero(hole_mask, pixels);
  return pixels;
}

OffsetLevel OffsetLevel::Downsample() const {
  const cv::Size size((features.cols + 1) / 2, (features.rows + 1) / 2);
  OffsetLevel half{cv::Mat4f(size), cv::Mat1b(size), cv::Mat1b(size)};
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      cv::Vec4f sum;
      bool is_known = true;
      bool is_in_hole = false;
      for (int i = 0; i < 4; ++i) {
        const cv::Point p(std::min(2 * x + i % 2, features.cols - 1),
                          std::min(2 * y + i / 2, features.rows - 1));
        sum += features(p);
        is_known &= known_mask(p) != 0;
        is_in_hole |= hole_mask(p) != 0;
      }
      half.features(y, x) = sum / 4;
      half.known_mask(y, x) = is_known ? 1 : 0;
      half.hole_mask(y, x) = is_in_hole ? 1 : 0;
    }
  }
  return half;
}

}  // namespace recon::inpainting
