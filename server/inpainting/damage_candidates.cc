#include "server/inpainting/damage_candidates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <opencv2/imgproc.hpp>

namespace recon::inpainting {
namespace {

// The values are empirical. Sides are in pixels, and intensities on 0..255.
constexpr int kMaxWidth = 9;
constexpr int kBackgroundSide = 13;
constexpr int kClutterSide = 31;
constexpr double kMinClutter = 3;
constexpr double kMinContrast = 13;
constexpr double kMinContrastOverClutter = 1.6;
constexpr double kMinOpacity = 0.3;
constexpr int kMinArea = 3;
// A candidate is part of text or of a pattern if more of its surroundings have a similar contrast.
constexpr double kMaxSimilarFraction = 0.05;
constexpr double kSimilarContrastRatio = 0.7;
// A candidate above this area extends along fainter pixels of a similar intensity.
constexpr int kMinExtendedArea = 20;
constexpr double kMinExtensionContrast = 10;
constexpr double kMaxExtensionDifference = 30;

// The image for one polarity, in which damage is bright.
struct Planes {
  Planes(const cv::Mat1b& min_channel, const cv::Mat1b& max_channel) : value(min_channel) {
    cv::Mat1b top_hat, background, clutter;
    cv::morphologyEx(value, top_hat, cv::MORPH_TOPHAT,
                     cv::getStructuringElement(cv::MORPH_ELLIPSE, {kMaxWidth, kMaxWidth}));
    cv::medianBlur(value, background, kBackgroundSide);
    cv::min(top_hat, cv::Mat(value - background), contrast);
    cv::dilate(top_hat, clutter, {});
    cv::medianBlur(clutter, clutter, kClutterSide);
    cv::morphologyEx(value, gradient, cv::MORPH_GRADIENT, {});
    cv::subtract(max_channel, min_channel, chroma);
    cv::divide(contrast, cv::max(cv::Mat(~value + contrast), kMinContrast), opacity, UINT8_MAX);
    is_candidate = (contrast > kMinContrastOverClutter * (clutter + kMinClutter)) &
                   (contrast > kMinContrast) & (opacity > kMinOpacity * UINT8_MAX);
  }

  cv::Mat1b value, contrast, opacity, gradient, chroma, is_candidate;
};

// The mean and the standard deviation of some pixels, on 0..1.
class Moments {
 public:
  void Add(double value) {
    sum_ += value;
    square_sum_ += value * value;
    ++count_;
  }
  double mean() const { return sum_ / std::max(count_, 1) / UINT8_MAX; }
  double deviation() const {
    const double mean_square = square_sum_ / std::max(count_, 1) / (UINT8_MAX * UINT8_MAX);
    return std::sqrt(std::max(mean_square - mean() * mean(), 0.0));
  }

 private:
  double sum_ = 0, square_sum_ = 0;
  int count_ = 0;
};

struct Zone {
  Moments value, opacity, gradient, chroma;
};

struct Score {
  double log_odds;
  double core_value;  // On 0..255.
};

// `mask` covers `bounds`. `density` is nonzero near the candidates of both polarities.
Score ScoreCandidate(const Planes& planes, const cv::Mat1b& density, const cv::Rect& bounds,
                     const cv::Mat1b& mask) {
  constexpr float kEdgeRadius = 1.5, kHaloRadius = 2.5, kNearStart = 2, kNearEnd = 5;
  cv::Mat1f distances;
  cv::distanceTransform(~mask, distances, cv::DIST_L2, cv::DIST_MASK_3);
  const double contrast = cv::mean(planes.contrast(bounds), mask)[0];
  Zone core, halo, near;
  Moments far_density, far_similar;
  for (int y = 0; y < bounds.height; ++y) {
    for (int x = 0; x < bounds.width; ++x) {
      const float distance = distances(y, x);
      const cv::Point p = bounds.tl() + cv::Point(x, y);
      if (distance > kNearEnd) {
        if (distance > kCandidateContext) continue;
        far_density.Add(density(p));
        far_similar.Add(planes.contrast(p) > kSimilarContrastRatio * contrast ? UINT8_MAX : 0);
        continue;
      }
      const auto add_to = [&](Zone& zone) {
        zone.value.Add(planes.value(p));
        zone.opacity.Add(planes.opacity(p));
        zone.gradient.Add(planes.gradient(p));
        zone.chroma.Add(planes.chroma(p));
      };
      if (distance == 0 && planes.contrast(p) + 0.5 >= contrast) add_to(core);
      if (distance > kEdgeRadius && distance <= kHaloRadius) add_to(halo);
      if (distance > kNearStart) add_to(near);
    }
  }
  if (far_similar.mean() > kMaxSimilarFraction) return {-HUGE_VAL, 0};
  // A logistic regression, fitted to damage drawn on 200 of the prior's training photos.
  const auto compress = [](double feature) { return std::log(feature + 0.01); };
  return {-11.16 + 0.74 * std::log(cv::countNonZero(mask)) + 4.04 * compress(contrast / UINT8_MAX) -
              10.26 * core.opacity.mean() + 7.81 * core.value.mean() -
              1.96 * compress(near.gradient.mean()) - 0.61 * compress(far_density.mean()) -
              1.56 * compress(core.chroma.mean()) + 1.09 * compress(near.chroma.mean()) -
              0.97 * compress(core.value.deviation()) -
              0.72 * compress(std::abs(halo.value.mean() - near.value.mean())) +
              0.47 * compress(near.value.deviation()),
          UINT8_MAX * core.value.mean()};
}

// Returns `mask`, with the similar pixels that are connected to it.
cv::Mat1b ExtendCandidate(const Planes& planes, const cv::Rect& bounds, const cv::Mat1b& mask,
                          double core_value) {
  cv::Mat1i labels;
  cv::connectedComponents(mask | ((planes.value(bounds) > core_value - kMaxExtensionDifference) &
                                  (planes.contrast(bounds) > kMinExtensionContrast)),
                          labels);
  cv::Point seed;
  cv::minMaxLoc(mask, nullptr, nullptr, nullptr, &seed);
  return labels == labels(seed);
}

}  // namespace

std::vector<DamageCandidate> FindDamageCandidates(const cv::Mat1b& min_channel,
                                                  const cv::Mat1b& max_channel,
                                                  double min_log_odds) {
  const std::array polarities = {Planes(min_channel, max_channel),
                                 Planes(~max_channel, ~min_channel)};
  cv::Mat1b density;
  cv::dilate(polarities[0].is_candidate | polarities[1].is_candidate, density, {});

  std::vector<DamageCandidate> candidates;
  for (const Planes& planes : polarities) {
    cv::Mat1i labels, statistics;
    cv::Mat centroids;
    cv::connectedComponentsWithStats(planes.is_candidate, labels, statistics, centroids);
    for (int label = 1; label < statistics.rows; ++label) {
      const int* row = statistics[label];
      if (row[cv::CC_STAT_AREA] < kMinArea) continue;
      const cv::Rect bounds = cv::Rect(row[cv::CC_STAT_LEFT] - kCandidateContext,
                                       row[cv::CC_STAT_TOP] - kCandidateContext,
                                       row[cv::CC_STAT_WIDTH] + 2 * kCandidateContext,
                                       row[cv::CC_STAT_HEIGHT] + 2 * kCandidateContext) &
                              cv::Rect({}, labels.size());
      cv::Mat1b mask = labels(bounds) == label;
      const auto [log_odds, core_value] = ScoreCandidate(planes, density, bounds, mask);
      if (log_odds < min_log_odds) continue;
      if (row[cv::CC_STAT_AREA] > kMinExtendedArea) {
        mask = ExtendCandidate(planes, bounds, mask, core_value);
      }
      cv::dilate(mask, mask, {});
      const cv::Rect part = cv::boundingRect(mask);
      candidates.push_back({part + bounds.tl(), mask(part).clone(), log_odds});
    }
  }
  return candidates;
}

}  // namespace recon::inpainting
