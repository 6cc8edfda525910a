#include "server/inpainting/offset_search.h"

#include <algorithm>
#include <array>
#include <map>
#include <opencv2/imgproc.hpp>
#include <set>
#include <utility>

namespace recon::inpainting {
namespace {

// The values are empirical. Lengths are in pixels of the level.
constexpr int kRingWidth = 3;
constexpr int kMinCellSide = 5;
// The cells grow until there are at most this many, since each one adds an offset.
constexpr size_t kMaxCellCount = 128;
// In cells. The offset of a part of the hole is a candidate within this distance.
constexpr int kRegionRadius = 2;
constexpr int kGlobalOffsetCount = 12;
// The weight of a missing pixel's estimate, relative to a known pixel.
constexpr double kEstimateWeight = 0.3;
// The squared error of a pixel that has no source, relative to the mean over all offsets. It must
// outweigh the distance penalty, or no offset would reach the centre of a hole.
constexpr double kNoSourceError = 1.6;
// The relative increase of the error at the maximum offset.
constexpr double kDistancePenalty = 0.5;

// Sums over some pixels, for every offset. The zero offset is at the centre.
struct ErrorSums {
  explicit ErrorSums(cv::Size size) : error(size, 0), source_weight(size, 0) {}

  void Add(const ErrorSums& other) {
    error += other.error;
    source_weight += other.source_weight;
    weight += other.weight;
  }

  cv::Mat1f error;          // Of the pixels that have a source.
  cv::Mat1f source_weight;  // Of the pixels that have a source.
  float weight = 0;
};

// Adds the errors of `count` consecutive sources as predictions of `target`.
[[gnu::target_clones("avx2", "default")]] void AccumulateRow(
    std::array<const float*, 4> rows, const float* known, int count, const cv::Vec4f& target,
    float error_weight, float* __restrict error, float* __restrict source_weight) {
  for (int x = 0; x < count; ++x) {
    float sum = 0;
    for (int c = 0; c < 4; ++c) sum += (rows[c][x] - target[c]) * (rows[c][x] - target[c]);
    error[x] += error_weight * known[x] * sum;
    source_weight[x] += known[x];
  }
}

class OffsetScorer {
 public:
  OffsetScorer(const OffsetLevel& level, int max_offset)
      : level_(level),
        radius_(std::min(max_offset, level.features.cols - 1),
                std::min(max_offset, level.features.rows - 1)),
        distance_factors_(size()) {
    cv::split(level.features, planes_.data());
    level.known_mask.convertTo(known_, CV_32F);
    for (int y = 0; y < size().height; ++y) {
      for (int x = 0; x < size().width; ++x) {
        distance_factors_(y, x) = static_cast<float>(
            1 + kDistancePenalty * cv::norm(cv::Point(x, y) - radius_) / max_offset);
      }
    }
  }

  cv::Size size() const { return {2 * radius_.x + 1, 2 * radius_.y + 1}; }

  // A known pixel is scored by its prediction, and a missing one mostly by having a source.
  void AddPixel(cv::Point p, ErrorSums& sums) const {
    const cv::Vec4f target = level_.features(p);
    const float error_weight = level_.IsSource(p) ? 1 : static_cast<float>(kEstimateWeight);
    const cv::Point origin = p - radius_;
    const cv::Rect sources = cv::Rect(origin, size()) & cv::Rect({}, known_.size());
    for (int y = sources.y; y < sources.br().y; ++y) {
      std::array<const float*, 4> rows{};
      for (int c = 0; c < 4; ++c) rows[c] = &planes_[c](y, sources.x);
      AccumulateRow(rows, &known_(y, sources.x), sources.width, target, error_weight,
                    &sums.error(y - origin.y, sources.x - origin.x),
                    &sums.source_weight(y - origin.y, sources.x - origin.x));
    }
    ++sums.weight;
  }

  // Adds the `count` best separated offsets to `offsets`, as candidates for `region`.
  void AppendBestOffsets(const ErrorSums& sums, int count, const cv::Rect& region,
                         std::vector<OffsetCandidate>& offsets) const {
    constexpr double kMinError = 1e-6;  // It ranks the offsets of a constant image.
    constexpr int kSeparation = 2;
    const double mean_error =
        cv::sum(sums.error)[0] / std::max(cv::sum(sums.source_weight)[0], 1.0) + kMinError;
    cv::Mat1f scores = distance_factors_.mul(sums.error + kNoSourceError * mean_error *
                                                              (sums.weight - sums.source_weight));
    scores.setTo(FLT_MAX, sums.source_weight == 0);
    scores(radius_) = FLT_MAX;
    for (int i = 0; i < count; ++i) {
      cv::Point best;
      cv::minMaxLoc(scores, nullptr, nullptr, &best);
      if (scores(best) == FLT_MAX) return;
      cv::circle(scores, best, kSeparation, FLT_MAX, cv::FILLED);
      const auto existing = std::ranges::find(offsets, best - radius_, &OffsetCandidate::offset);
      if (existing == offsets.end()) {
        offsets.push_back({best - radius_, region});
      } else {
        existing->region |= region;
      }
    }
  }

 private:
  const OffsetLevel& level_;
  cv::Point radius_;
  cv::Mat1f distance_factors_;
  std::array<cv::Mat1f, 4> planes_;
  cv::Mat1f known_;
};

int ChooseCellSide(const std::vector<cv::Point>& pixels) {
  for (int side = kMinCellSide;; side += side / 4) {
    std::set<std::pair<int, int>> cells;
    for (const cv::Point p : pixels) cells.emplace(p.y / side, p.x / side);
    if (cells.size() <= kMaxCellCount) return side;
  }
}

}  // namespace

tensor::Iterations SearchOffsets(const OffsetLevel& level, int max_offset,
                                 std::vector<OffsetCandidate>& offsets) {
  cv::Mat1b surroundings;
  cv::dilate(level.hole_mask, surroundings, {}, {-1, -1}, kRingWidth);
  std::vector<cv::Point> pixels;
  cv::findNonZero(surroundings, pixels);

  const OffsetScorer scorer(level, max_offset);
  const int cell_side = ChooseCellSide(pixels);
  std::map<std::pair<int, int>, ErrorSums> cells;
  for (const cv::Point p : pixels) {
    if ((p.x + p.y) % 2 != 0 || (!level.IsSource(p) && !level.IsInHole(p))) continue;
    scorer.AddPixel(
        p, cells.try_emplace({p.y / cell_side, p.x / cell_side}, scorer.size()).first->second);
    co_yield {};
  }

  ErrorSums total(scorer.size());
  for (const auto& [cell, sums] : cells) total.Add(sums);
  scorer.AppendBestOffsets(total, kGlobalOffsetCount, cv::boundingRect(pixels), offsets);
  for (const auto& [center, center_sums] : cells) {
    ErrorSums window(scorer.size());
    for (const auto& [cell, sums] : cells) {
      if (std::abs(cell.first - center.first) <= 1 && std::abs(cell.second - center.second) <= 1) {
        window.Add(sums);
      }
    }
    const cv::Rect region((center.second - kRegionRadius) * cell_side,
                          (center.first - kRegionRadius) * cell_side,
                          (2 * kRegionRadius + 1) * cell_side, (2 * kRegionRadius + 1) * cell_side);
    scorer.AppendBestOffsets(window, 1, region, offsets);
    co_yield {};
  }
}

}  // namespace recon::inpainting
