// Alternates between a prediction of the sharp image with few nonzero gradients and a fit of the
// kernel to it, from coarse to fine scales (Xu, Zheng and Jia 2013; Pan et al. 2014). The kernel's
// support follows its values, so no size has to be given.
#include "server/estimation/shake_estimate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "server/estimation/kernel_cost.h"
#include "server/estimation/kernel_fit.h"
#include "server/estimation/strong_edges.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/iterations.h"
#include "server/tensor/masks.h"

namespace recon::estimation {
namespace {

// Intensities are in the units of NormalizeWindow, and lengths in pixels. The values are empirical.
constexpr double kMaxRadius = 80;
constexpr double kScaleRatio = std::numbers::sqrt2;
// The pyramid ends below this side, or below this maximum radius.
constexpr int64_t kCoarsestSide = 80;
constexpr double kCoarsestRadius = 6;
// The weight of a 3x3 mean at every level but the finest. Without it, a ghost of an edge passes for
// an edge of the scene, and the kernel collapses to its brightest point.
constexpr double kCoarseSmoothing = 0.7;
constexpr int kIterationsPerLevel = 6;
// The support extends this far beyond the kernel's values.
constexpr int64_t kSupportMargin = 6;
// The penalty of a nonzero gradient decreases geometrically to this.
constexpr double kFinalPenalty = 5e-4;
// At this level of the pyramid, only the hypothesis with the lowest cost continues.
constexpr size_t kSelectionLevel = 2;
constexpr double kMinPenaltyPerNoiseVariance = 10;
constexpr double kRidge = 3;
// The final splitting weight, and its growth per step.
constexpr double kMaxSplittingWeight = 100;
constexpr double kSplittingRatio = 1.9;

// Returns [size + 2 margin]: 1 in the middle, and fading to 0 in the margins.
at::Tensor MakeFade(int64_t size, int64_t margin) {
  const at::Tensor ramp = at::linspace(0, std::numbers::pi / 2, margin).sin().square();
  return at::cat({ramp, at::ones({size}), ramp.flip(0)});
}

// How the kernel fit treats the gradients that are not measured.
enum class Border : std::uint8_t {
  // The current kernel predicts them, and those of clipped pixels. It can miss a faint trail.
  kPredicted,
  // The sharp edges near them are dropped. It finds faint trails, but can invent them.
  kDropped,
};

// One level of the pyramid.
class KernelUpdater {
 public:
  // The image fades out over `margin`, so that it has no edge at its border.
  KernelUpdater(const EdgeImage& window, int64_t margin)
      : bounds_{0, 0, window.values.size(1) + 2 * margin, window.values.size(2) + 2 * margin},
        convolver_(bounds_, at::kCPU),
        margin_(margin),
        noise_variance_(window.noise_std * window.noise_std) {
    const std::array padding = {margin, margin, margin, margin};
    y_ =
        at::replication_pad2d(window.values, padding) *
        at::outer(MakeFade(window.values.size(1), margin), MakeFade(window.values.size(2), margin));
    y_gradients_ = ComputeGradients(y_);
    weight_ = at::constant_pad_nd(window.weight, padding);
    const at::Tensor difference = at::tensor({1.0F, -1.0F});
    laplacian_spectrum_ =
        tensor::ComputePower(convolver_.ComputeSpectrum(difference.unsqueeze(0))) +
        tensor::ComputePower(convolver_.ComputeSpectrum(difference.unsqueeze(1)));
  }

  at::Tensor UpdateKernel(const at::Tensor& kernel, double penalty, Border border) const {
    const int64_t top = kernel.size(0) / 2;
    const int64_t left = kernel.size(1) / 2;
    const at::Tensor spectrum = convolver_.ComputeSpectrum(kernel);
    const at::Tensor shift =
        convolver_.ComputeSpectrum(at::constant_pad_nd(at::ones({1, 1}), {left, 0, top, 0}));
    const at::Tensor sharp = PredictSharpImage(
        spectrum.conj() * shift, std::max(penalty, kMinPenaltyPerNoiseVariance * noise_variance_));
    const at::Tensor edges = ComputeGradients(sharp);
    const at::Tensor shifted_edges = edges.slice(1, top).slice(2, left);
    at::Tensor blurred_edges;
    if (border == Border::kPredicted) {
      blurred_edges =
          convolver_.Filter(shifted_edges, spectrum, bounds_).lerp_(y_gradients_, weight_);
    } else {
      edges.mul_(MakeInteriorMask(margin_ + std::max(top, left) / 2 + 1));
      blurred_edges = y_gradients_ * MakeInteriorMask(margin_);
    }
    return FitKernel(convolver_, shifted_edges, blurred_edges, kernel,
                     kRidge + noise_variance_ * static_cast<double>(bounds_.area()));
  }

 private:
  at::Tensor MakeInteriorMask(int64_t margin) const {
    at::Tensor mask = at::zeros_like(y_);
    tensor::Crop(mask, bounds_.ExpandBy(-margin)).fill_(1);
    return mask;
  }

  // Solves argmin |k * x - y|^2 + penalty |grad x|_0 by half-quadratic splitting (Xu et al. 2011).
  at::Tensor PredictSharpImage(const at::Tensor& adjoint_spectrum, double penalty) const {
    const at::Tensor power = tensor::ComputePower(adjoint_spectrum).add_(1e-8);
    const at::Tensor data = convolver_.Filter(y_, adjoint_spectrum, bounds_);
    at::Tensor x = y_;
    double beta = 2 * penalty;
    do {
      const at::Tensor b =
          AddStrongEdges(data, x, static_cast<float>(penalty / beta), static_cast<float>(beta));
      x = convolver_.Filter(b, at::add(power, laplacian_spectrum_, beta).reciprocal_(), bounds_);
      beta *= kSplittingRatio;
    } while (beta < kMaxSplittingWeight);
    return x;
  }

  Rect bounds_;
  tensor::FftConvolver convolver_;
  int64_t margin_;
  double noise_variance_;
  at::Tensor y_;
  at::Tensor y_gradients_;
  at::Tensor weight_;
  at::Tensor laplacian_spectrum_;
};

double GetMaxRadius(size_t level) { return kMaxRadius / std::pow(kScaleRatio, level); }

struct Hypothesis {
  at::Tensor kernel = at::ones({1, 1});
  double penalty = 0;
  Border border = Border::kPredicted;
};

// Moves `hypothesis` from the next coarser level to `level`, whose image is `window`.
void RefineHypothesis(Hypothesis& hypothesis, const EdgeImage& window, size_t level,
                      const std::stop_token& stop_token) {
  const int64_t max_radius =
      std::min<int64_t>(window.min_side() / 5, std::llround(GetMaxRadius(level)));
  at::Tensor kernel = ScaleKernel(hypothesis.kernel, kScaleRatio);
  const int64_t side = std::ranges::max(kernel.sizes());
  const int64_t margin = kSupportMargin + side / 10;
  const KernelUpdater updater(window, side / 2 + 2 * margin);
  double& penalty = hypothesis.penalty;
  const double decay =
      std::pow(kFinalPenalty / penalty, 1 / static_cast<double>(kIterationsPerLevel * (level + 1)));
  for (int i = 0; i < kIterationsPerLevel; ++i, penalty *= decay) {
    tensor::ThrowIfStopRequested(stop_token);
    kernel = PruneKernel(
        updater.UpdateKernel(CenterKernel(kernel, margin, max_radius), penalty, hypothesis.border));
  }
  hypothesis.kernel = CenterKernel(kernel, 0, max_radius);
}

}  // namespace

std::vector<EdgeImage> BuildPyramid(EdgeImage image, const std::stop_token& stop_token) {
  std::vector windows = {SelectWindow(image)};
  while (image.min_side() >= kCoarsestSide && GetMaxRadius(windows.size() - 1) >= kCoarsestRadius) {
    tensor::ThrowIfStopRequested(stop_token);
    image = ShrinkImage(image, 1 / kScaleRatio);
    windows.push_back(SelectWindow(image));
    at::Tensor& values = windows.back().values;
    values = at::lerp(values, tensor::ApplyBoxFilter(values, 3), kCoarseSmoothing);
  }
  return windows;
}

at::Tensor EstimateShakeKernel(std::span<const EdgeImage> pyramid, double gamma,
                               const std::stop_token& stop_token) {
  std::vector<Hypothesis> hypotheses = {{.penalty = 0.02, .border = Border::kPredicted},
                                        {.penalty = 0.008, .border = Border::kDropped}};
  for (size_t level = pyramid.size(); level-- > 0;) {
    const EdgeImage window = NormalizeWindow(pyramid[level], gamma);
    for (Hypothesis& hypothesis : hypotheses)
      RefineHypothesis(hypothesis, window, level, stop_token);
    if (level > kSelectionLevel || hypotheses.size() == 1) continue;
    hypotheses = {std::ranges::min(hypotheses, {}, [&](const Hypothesis& hypothesis) {
      return ComputeKernelCost(window, hypothesis.kernel) +
             ComputeComplexityCost(window, hypothesis.kernel);
    })};
  }
  return hypotheses.front().kernel;
}

}  // namespace recon::estimation
