// One scale of a fill that copies each missing pixel p from a known pixel p + offset.
#pragma once

#include <array>
#include <opencv2/core/mat.hpp>
#include <vector>

namespace recon::inpainting {

// The offset of each pixel. It is zero outside the hole, and for a pixel that has no source.
using OffsetMap = cv::Mat_<cv::Point>;

struct OffsetCandidate {
  cv::Point offset;
  cv::Rect region;  // Where it is likely to fit.
};

// From a pixel to its neighbours.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): cv::Point only lacks noexcept.
inline const std::array<cv::Point, 4> kDirections = {{{1, 0}, {0, 1}, {-1, 0}, {0, -1}}};

// All matrices have the same size, and masks are 0 or 1.
struct OffsetLevel {
  bool Contains(cv::Point p) const {
    return p.x >= 0 && p.y >= 0 && p.x < features.cols && p.y < features.rows;
  }
  bool IsSource(cv::Point p) const { return Contains(p) && known_mask(p) != 0; }
  bool IsInHole(cv::Point p) const { return Contains(p) && hole_mask(p) != 0; }

  std::vector<cv::Point> ListHolePixels() const;
  // Returns the level of half the size, rounded up. A pixel of it is known if all four of its
  // pixels are, and is in the hole if any is.
  OffsetLevel Downsample() const;

  // The colour and the texture energy. The hole's pixels have those of a smooth estimate.
  cv::Mat4f features;
  cv::Mat1b known_mask;
  cv::Mat1b hole_mask;  // The missing pixels to fill.
};

}  // namespace recon::inpainting
