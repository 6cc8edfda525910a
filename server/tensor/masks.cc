#include "server/tensor/masks.h"

#include <algorithm>
#include <functional>
#include <opencv2/imgproc.hpp>
#include <ranges>
#include <span>
#include <vector>

#include "server/tensor/cv_mat.h"
#include "server/tensor/image_ops.h"

namespace recon::tensor {
namespace {

cv::Size MakeSquare(int64_t side) { return {static_cast<int>(side), static_cast<int>(side)}; }

}  // namespace

Rect FindBounds(const at::Tensor& mask) {
  const cv::Rect bounds = cv::boundingRect(ToMat(mask));
  return {bounds.y, bounds.x, bounds.height, bounds.width};
}

at::Tensor FindFullSquares(const at::Tensor& mask, int64_t side) {
  if (side > std::min(mask.size(1), mask.size(2))) return mask.new_empty({1, 0, 0});
  cv::Mat eroded;
  cv::erode(ToMat(mask), eroded, cv::Mat::ones(MakeSquare(side), CV_8U), /*anchor=*/{0, 0});
  return Crop(FromMat(eroded), {0, 0, mask.size(1) - side + 1, mask.size(2) - side + 1})
      .to(mask.options());
}

at::Tensor OpenMask(const at::Tensor& mask, int64_t side) {
  cv::Mat opened;
  cv::morphologyEx(ToMat(mask), opened, cv::MORPH_OPEN, cv::Mat::ones(MakeSquare(side), CV_8U));
  return FromMat(opened).to(mask.options());
}

at::Tensor DilateMask(const at::Tensor& mask, int64_t radius) {
  const at::Tensor dilated = mask.clone();
  const Rect bounds = FindBounds(mask);
  if (radius == 0 || bounds.area() == 0) return dilated;
  // Unlike cv::dilate with a disc, the distance transform takes the same time for any radius.
  const at::Tensor part = Crop(dilated, bounds.ExpandBy(radius).IntersectWith(GetBounds(mask)));
  cv::Mat distances;
  cv::distanceTransform(ToMat(~part), distances, cv::DIST_L2, cv::DIST_MASK_PRECISE);
  part.copy_(FromMat(distances < static_cast<double>(radius) + 0.5));
  return dilated;
}

at::Tensor CountInCells(const at::Tensor& mask, int64_t side) {
  const at::Tensor pixels = mask.cpu().contiguous();
  const int64_t height = mask.size(1), width = mask.size(2);
  const at::Tensor counts = at::zeros({1, CeilDiv(height, side), CeilDiv(width, side)}, at::kInt);
  std::vector<int> column_counts(width);
  for (int64_t top = 0; top < height; top += side) {
    std::ranges::fill(column_counts, 0);
    for (int64_t y = top; y < std::min(top + side, height); ++y) {
      const std::span row(static_cast<const uint8_t*>(pixels.const_data_ptr()) + y * width, width);
      std::ranges::transform(row, column_counts, column_counts.begin(), std::plus());
    }
    int* count = counts.data_ptr<int>() + top / side * counts.size(2);
    for (const auto cell : column_counts | std::views::chunk(side)) {
      *count++ = std::ranges::fold_left(cell, 0, std::plus());
    }
  }
  return counts;
}

at::Tensor ComputeChessboardDistances(const at::Tensor& mask) {
  cv::Mat distances;
  cv::distanceTransform(ToMat(~mask), distances, cv::DIST_C, cv::DIST_MASK_3);
  return FromMat(distances).to(mask.device());
}

at::Tensor ApplyBoxFilter(const at::Tensor& plane, int64_t side) {
  cv::Mat filtered;
  cv::blur(ToMat(plane), filtered, MakeSquare(side), /*anchor=*/{-1, -1}, cv::BORDER_REFLECT);
  return FromMat(filtered).to(plane.device());
}

}  // namespace recon::tensor
