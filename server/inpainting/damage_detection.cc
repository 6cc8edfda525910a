#include "server/inpainting/damage_detection.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "server/inpainting/damage_candidates.h"
#include "server/tensor/cv_mat.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/iterations.h"

namespace recon::inpainting {
namespace {

// In pixels at the scale of the search.
constexpr int64_t kTileSide = 600;
// Dust grows with the scan's resolution, so an image is searched at every scale that keeps this
// side.
constexpr int64_t kMinCoarseSide = 1000;
// The threshold falls from the first value to the second as certain damage accumulates, so that
// little is marked in a clean photo.
constexpr double kCertainLogOdds = 3;
constexpr double kMinLogOdds = -1;
// The counts of certain candidates between which it falls, in an image of up to kReferenceArea.
constexpr double kMinCertainCount = 2;
constexpr double kMaxCertainCount = 5;
constexpr double kReferenceArea = 512 * 512;

struct Mark {
  Rect bounds;    // In the image.
  int64_t scale;  // Of `mask`.
  cv::Mat1b mask;
  double log_odds;
};

cv::Mat1b Quantize(const at::Tensor& plane) {
  cv::Mat1b bytes;
  tensor::ToMat(plane).convertTo(bytes, CV_8U, UINT8_MAX);
  return bytes;
}

double ChooseThreshold(const std::vector<Mark>& marks, const Rect& bounds) {
  const auto certain_count = std::ranges::count_if(
      marks, [](const Mark& mark) { return mark.log_odds > kCertainLogOdds; });
  const double count =
      static_cast<double>(certain_count) /
      std::sqrt(std::max(static_cast<double>(bounds.area()) / kReferenceArea, 1.0));
  return std::lerp(
      kCertainLogOdds, kMinLogOdds,
      std::clamp((count - kMinCertainCount) / (kMaxCertainCount - kMinCertainCount), 0.0, 1.0));
}

}  // namespace

at::Tensor DetectDamage(const Rect& bounds, const std::function<at::Tensor(const Rect&)>& read_tile,
                        const std::stop_token& stop_token) {
  std::vector<Mark> marks;
  const int64_t max_scale =
      std::max<int64_t>(std::min(bounds.height, bounds.width) / kMinCoarseSide, 1);
  for (int64_t scale = 1; scale <= max_scale; scale *= 2) {
    const int64_t side = kTileSide * scale;
    for (int64_t y = 0; y < bounds.height; y += side) {
      for (int64_t x = 0; x < bounds.width; x += side) {
        tensor::ThrowIfStopRequested(stop_token);
        const Rect interior{y, x, side, side};
        const Rect tile = interior.ExpandBy(kCandidateContext * scale).IntersectWith(bounds);
        const at::Tensor colors = tensor::DownsampleArea(read_tile(tile), scale);
        for (const auto& [rect, mask, log_odds] :
             FindDamageCandidates(Quantize(colors.amin(0, /*keepdim=*/true)),
                                  Quantize(colors.amax(0, /*keepdim=*/true)), kMinLogOdds)) {
          const Rect mark =
              Rect{rect.y, rect.x, rect.height, rect.width}.ScaleBy(scale).TranslateBy(tile.y,
                                                                                       tile.x);
          if (mark.IntersectWith(interior).area() > 0)
            marks.push_back({mark, scale, mask, log_odds});
        }
      }
    }
  }

  const double threshold = ChooseThreshold(marks, bounds);
  const at::Tensor damaged = at::zeros({1, bounds.height, bounds.width}, at::kBool);
  auto pixels = damaged.accessor<bool, 3>()[0];
  for (const auto& [mark, scale, mask, log_odds] : marks) {
    if (log_odds < threshold) continue;
    const Rect part = mark.IntersectWith(bounds);
    for (int64_t y = 0; y < part.height; ++y) {
      for (int64_t x = 0; x < part.width; ++x) {
        pixels[part.y + y][part.x + x] |= mask[static_cast<int>(y / scale)][x / scale] != 0;
      }
    }
  }
  return damaged;
}

}  // namespace recon::inpainting
