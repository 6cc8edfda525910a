// Damage is a small or thin overlay of nearly white or nearly black. So are many details of a
// photo, but they are more often soft, coloured, or among similar details.
#pragma once

#include <opencv2/core/mat.hpp>
#include <vector>

namespace recon::inpainting {

// A candidate is scored from the pixels within this distance.
inline constexpr int kCandidateContext = 20;

struct DamageCandidate {
  cv::Rect bounds;
  cv::Mat1b mask;       // Of `bounds`. It is nonzero at the candidate and its soft edge.
  double log_odds = 0;  // Of being damage, in an image that has some.
};

// Returns the candidates that have at least `min_log_odds`. `max_channel` and `min_channel` are the
// extremes of each pixel's colour channels.
std::vector<DamageCandidate> FindDamageCandidates(const cv::Mat1b& min_channel,
                                                  const cv::Mat1b& max_channel,
                                                  double min_log_odds);

}  // namespace recon::inpainting
