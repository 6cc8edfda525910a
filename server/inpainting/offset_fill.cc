#include "server/inpainting/offset_fill.h"

#include <algorithm>
#include <opencv2/core.hpp>
#include <ranges>
#include <vector>

#include "server/inpainting/gradient_blend.h"
#include "server/inpainting/offset_labeling.h"
#include "server/inpainting/offset_search.h"
#include "server/tensor/cv_mat.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"

namespace recon::inpainting {
namespace {

// The values are empirical.
// The offsets are chosen at the finest level at which the hole has at most this many pixels.
constexpr int kMaxCoarsePixelCount = 10'000;
// Narrow holes with more pixels are skipped, since they would need too many offsets.
constexpr int kMaxNarrowPixelCount = 4000;
constexpr int64_t kEnergyWindowSide = 5;
constexpr double kEnergyWeight = 2;
// As the prediction error rises between these bounds, the weight of the estimate in the result
// rises from 0 to its maximum.
constexpr double kMinPredictionError = 0.1;
constexpr double kMaxPredictionError = 0.3;
constexpr double kMaxEstimateWeight = 0.2;
// In a narrow hole, the errors of the estimate and of the copy are similar and independent.
constexpr double kNarrowEstimateWeight = 0.5;
// In pixels of the coarsest level.
constexpr int kMaxOffset = 72;
constexpr int kMaxNarrowOffset = 32;
// A seam needs repair if the colours of its two sides are further apart, on average over a window.
constexpr double kMaxSeamMismatch = 0.2;
constexpr int64_t kSeamWindowSide = 3;

// Returns the local gradient magnitude, interpolated across the hole. Without it, a smooth estimate
// would be most similar to the flattest sources (Newson et al. 2014).
at::Tensor ComputeTextureEnergy(const at::Tensor& image, const at::Tensor& known_mask,
                                const Rect& crop) {
  const at::Tensor grey = image.mean(0, /*keepdim=*/true);
  const at::Tensor magnitude = at::zeros_like(grey);
  const at::Tensor is_valid = known_mask.clone();
  for (const int64_t axis : {1, 2}) {
    magnitude.slice(axis, 0, -1).add_(grey.diff(1, axis).abs_());
    is_valid.slice(axis, 0, -1).logical_and_(known_mask.slice(axis, 1));
  }
  const at::Tensor weight = tensor::ApplyBoxFilter(is_valid.to(at::kFloat), kEnergyWindowSide);
  const at::Tensor energy = tensor::ApplyBoxFilter(magnitude.mul_(is_valid), kEnergyWindowSide)
                                .div_(weight.clamp_min_(1e-3));
  const at::Tensor known = tensor::Crop(known_mask, crop).to(at::kFloat);
  tensor::Crop(energy, crop)
      .copy_(tensor::FillByPushPull(tensor::Crop(energy, crop) * known, known));
  return energy.clamp_min_(0).sqrt_().mul_(kEnergyWeight);
}

// The evidence is how well the copies predict the known pixels around the hole, relative to how
// well nearby pixels do.
double ChooseEstimateWeight(const OffsetLevel& level, const OffsetMap& map) {
  constexpr int kDepth = 3;
  const auto compute_squared_distance = [&](cv::Point p, cv::Point q) {
    return cv::normL2Sqr<float, double>(level.features(p).val, level.features(q).val, 3);
  };
  double error = 0;
  double nearby_error = 1e-9;
  for (const cv::Point p : level.ListHolePixels()) {
    for (const cv::Point direction : kDirections) {
      const cv::Point q = p + direction;
      const cv::Point neighbor = q + kDepth * direction;
      if (!level.IsSource(q) || !level.IsSource(q + map(p)) || !level.IsSource(neighbor)) continue;
      error += compute_squared_distance(q, q + map(p));
      nearby_error += compute_squared_distance(q, neighbor);
    }
  }
  return kMaxEstimateWeight * std::clamp((error / nearby_error - kMinPredictionError) /
                                             (kMaxPredictionError - kMinPredictionError),
                                         0.0, 1.0);
}

}  // namespace

tensor::Iterations FillByOffsets(OffsetFillProblem problem, at::Tensor& seam_mask) {
  using std::ranges::elements_of;
  if (problem.is_narrow &&
      problem.hole_mask.count_nonzero().item<int64_t>() > kMaxNarrowPixelCount) {
    seam_mask = at::zeros_like(problem.hole_mask);
    co_return;
  }
  const Rect crop = problem.crop;
  const at::Tensor image = problem.image.cpu();
  const at::Tensor known_mask = problem.known_mask.cpu() != 0;
  const at::Tensor hole_mask = at::zeros_like(known_mask);
  tensor::Crop(hole_mask, crop).copy_(problem.hole_mask);
  const at::Tensor energy = ComputeTextureEnergy(image, known_mask, crop);
  co_yield {};

  std::vector<OffsetLevel> levels(1);
  cv::merge(std::vector{tensor::ToMat(image.narrow(0, 0, 1)), tensor::ToMat(image.narrow(0, 1, 1)),
                        tensor::ToMat(image.narrow(0, 2, 1)), tensor::ToMat(energy)},
            levels[0].features);
  levels[0].known_mask = tensor::ToMat(known_mask);
  levels[0].hole_mask = tensor::ToMat(hole_mask);
  while (cv::countNonZero(levels.back().hole_mask) > kMaxCoarsePixelCount) {
    co_yield {};
    levels.push_back(levels.back().Downsample());
  }

  std::vector<OffsetCandidate> offsets;
  co_yield elements_of(
      SearchOffsets(levels.back(), problem.is_narrow ? kMaxNarrowOffset : kMaxOffset, offsets));
  OffsetMap map;
  co_yield elements_of(AssignOffsets(levels.back(), std::move(offsets), map));
  const double estimate_weight =
      problem.is_narrow ? kNarrowEstimateWeight : ChooseEstimateWeight(levels.back(), map);
  for (const OffsetLevel& level : levels | std::views::reverse | std::views::drop(1)) {
    co_yield elements_of(RefineOffsets(level, map));
  }

  Blend blend;
  co_yield elements_of(BlendCopies(levels.front(), map, crop, blend));
  const at::Tensor estimate = tensor::Crop(problem.image, crop);
  estimate.copy_(at::where(
      problem.hole_mask,
      blend.image.to(estimate.device()).lerp_(estimate, estimate_weight).clamp_(-1, 1), estimate));
  const at::Tensor is_mismatched =
      tensor::ApplyBoxFilter(blend.mismatch, kSeamWindowSide) > kMaxSeamMismatch;
  seam_mask = tensor::DilateMask(is_mismatched, 1).to(estimate.device()) & problem.hole_mask;
}

}  // namespace recon::inpainting
