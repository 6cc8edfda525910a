// The candidates are no blur, the parametric blur from the spectrum, the free-form kernel from the
// edges, and its rotation. ComputeKernelCost compares them, with a margin for each kind.
#include "server/estimation/blur_choice.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <future>

#include "server/estimation/kernel_cost.h"
#include "server/estimation/kernel_fit.h"
#include "server/estimation/shake_estimate.h"
#include "server/tensor/masks.h"
#include "server/tensor/parallelism.h"

namespace recon::estimation {
namespace {

// In nats per gradient. The values are empirical.
// The free-form kernel must win by this margin, or by the second against a disc or a line, whose
// spectral zeros it can only approximate.
constexpr double kFreeFormMargin = 0.01;
constexpr double kExactShapeMargin = 0.025;
// A long kernel is judged on few independent areas, so its margin grows with its standard deviation
// relative to the image's side.
constexpr double kMarginPerRelativeStd = 0.6;
// The cost is blind to a smooth blur, so it overrules the spectrum only by this margin.
constexpr double kParametricMargin = 0.06;
constexpr double kRotationMargin = 0.015;
constexpr double kMarginPerGamma = 0.01;

constexpr double kCameraGamma = 2;  // Typical of a JPEG, whose tone curve varies.

// In pixels. A free-form kernel with a smaller standard deviation is attributed to the lens.
constexpr double kMinShakeStd = 1.5;
// The costs are computed at a scale at which the kernel has at most this side.
constexpr double kMaxScoredKernelSide = 80;

EdgeImage MakeEdgeImage(const GreyImage& image) {
  constexpr double kClippingThreshold = 0.97;
  constexpr int64_t kClippingMarginSide = 5;
  const at::Tensor clipped = (image.values > kClippingThreshold).to(at::kFloat);
  const at::Tensor weight = tensor::ApplyBoxFilter(clipped, kClippingMarginSide).lt_(1e-3);
  return {image.values, image.weight.defined() ? weight.mul_(image.weight) : weight, image.noise};
}

// The part of an image on which kernels of up to about the size of `largest_kernel` are scored.
struct ScoringWindow {
  ScoringWindow(const EdgeImage& image, const at::Tensor& largest_kernel)
      : scale(std::clamp(
            kMaxScoredKernelSide / static_cast<double>(std::ranges::max(largest_kernel.sizes())),
            kMinSideForBlurEstimate / static_cast<double>(image.min_side()), 1.0)),
        window(SelectWindow(scale < 1 ? ShrinkImage(image, scale) : image)) {}

  double scale;
  EdgeImage window;
};

// Scores kernels by their cost less that of no blur, which also compares between values of gamma.
class KernelScorer {
 public:
  KernelScorer(const ScoringWindow& part, double gamma)
      : scale_(part.scale),
        window_(NormalizeWindow(part.window, gamma)),
        sharp_cost_(ComputeKernelCost(window_, at::ones({1, 1}))) {}

  double ComputeCost(const at::Tensor& kernel) const {
    return ComputeKernelCost(window_, ScaleKernel(kernel, scale_)) - sharp_cost_;
  }
  double ComputeComplexityCost(const at::Tensor& kernel) const {
    return estimation::ComputeComplexityCost(window_, ScaleKernel(kernel, scale_));
  }

 private:
  double scale_;
  EdgeImage window_;
  double sharp_cost_;
};

// A free-form kernel and its rivals, scored at one gamma. No blur has a cost of 0.
struct ShakeCandidate {
  at::Tensor kernel;
  double cost = 1;  // It includes the margins.
  // Lines of text or bricks have the spectrum of a trail too, but they have no direction.
  double lead_over_rotation = 0;
  double parametric_cost = 0;  // 0 if there is no parametric blur.
};

ShakeCandidate ScoreShake(const EdgeImage& image, const at::Tensor& kernel, double gamma,
                          const std::optional<ParametricBlur>& parametric) {
  const KernelScorer scorer(ScoringWindow(image, kernel), gamma);
  const double parametric_cost = parametric ? scorer.ComputeCost(MakeKernel(*parametric)) : 0;
  const double kernel_std = ComputeKernelStd(kernel);
  if (kernel_std < kMinShakeStd) return {.kernel = kernel, .parametric_cost = parametric_cost};
  const bool has_exact_shape = parametric && parametric->kind != ParametricBlur::Kind::kGaussian;
  const double cost = scorer.ComputeCost(kernel) +
                      (has_exact_shape ? kExactShapeMargin : kFreeFormMargin) +
                      kMarginPerRelativeStd * kernel_std / static_cast<double>(image.min_side()) +
                      kMarginPerGamma * (gamma - 1);
  return {kernel, cost + scorer.ComputeComplexityCost(kernel),
          scorer.ComputeCost(kernel.flip({0, 1})) - cost, parametric_cost};
}

// Returns a future, whose destructor waits for `function`.
auto RunOnNewThread(auto function) {
  return std::async(std::launch::async, [function] {
    tensor::DisableIntraOpParallelism();
    return function();
  });
}

}  // namespace

BlurChoice ChooseBlur(const GreyImage& image, const std::stop_token& stop_token) {
  auto pending_parametric = RunOnNewThread([&] { return EstimateBlur(image); });
  const EdgeImage edge_image = MakeEdgeImage(image);
  const std::vector<EdgeImage> pyramid = BuildPyramid(edge_image, stop_token);
  const std::optional<ParametricBlur> parametric = pending_parametric.get();
  const auto find_shake = [&](double gamma) {
    return ScoreShake(edge_image, EstimateShakeKernel(pyramid, gamma, stop_token), gamma,
                      parametric);
  };
  // A kernel is often found only at about the right gamma, which is not known.
  auto pending = RunOnNewThread([&] { return find_shake(kCameraGamma); });
  const ShakeCandidate encoded = find_shake(1);
  const ShakeCandidate linear = pending.get();
  const double rival_cost = std::min({0.0, encoded.parametric_cost, linear.parametric_cost});
  const auto compute_lead = [&](const ShakeCandidate& candidate) {
    return std::min(rival_cost - candidate.cost, candidate.lead_over_rotation);
  };
  const ShakeCandidate& best = std::ranges::max(encoded, linear, {}, compute_lead);
  if (compute_lead(best) > 0) return ThinKernel(best.kernel);
  if (parametric && encoded.parametric_cost < kParametricMargin) return *parametric;
  if (parametric || best.cost < 0) return UnidentifiedBlur{};
  return NoBlur{};
}

double EstimateGamma(const GreyImage& image, const at::Tensor& kernel) {
  const ScoringWindow window(MakeEdgeImage(image), kernel);
  return std::ranges::min(std::array{1.0, 1.5, 2.2}, {}, [&](double gamma) {
    return KernelScorer(window, gamma).ComputeCost(kernel) + kMarginPerGamma * gamma;
  });
}

bool FitsBetterRotated(const GreyImage& image, const at::Tensor& kernel) {
  const at::Tensor rotated = kernel.flip({0, 1});
  if (rotated.allclose(kernel)) return false;
  const KernelScorer scorer(ScoringWindow(MakeEdgeImage(image), kernel), 1);
  return scorer.ComputeCost(rotated) + kRotationMargin < scorer.ComputeCost(kernel);
}

}  // namespace recon::estimation
