#include "server/pipeline/linear_light.h"

#include <algorithm>
#include <vector>

#include "server/operators/blur.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/iterations.h"
#include "server/tensor/masks.h"

namespace recon::pipeline {
namespace {

// On the model's -1..1 scale. A larger intensity is clipped.
constexpr double kClippingThreshold = 0.98;
// It is added to linear light, which must be positive.
constexpr double kBlackLevel = 1e-3;

// Returns whether no in-range image explains the most clipped channel of `y`. White paper and sky
// are clipped too, but an in-range image explains them.
bool IsOverexposed(const operators::Operator& blur, const at::Tensor& y, double sigma,
                   const std::stop_token& stop_token) {
  // The maximum iteration count and the penalty parameter of the fit, which is by ADMM.
  constexpr int kIterationCount = 10;
  constexpr double kRho = 0.03;
  // A 3x3 mean of the residual may be this intensity plus kNoiseMultiple times sigma.
  constexpr double kTolerance = 0.02;
  constexpr double kNoiseMultiple = 1.5;
  const at::Tensor channel =
      y.narrow(0, (y > kClippingThreshold).sum({1, 2}).argmax().item<int64_t>(), 1);
  at::Tensor x = blur.ComputeInitialEstimate(channel);
  at::Tensor dual = at::zeros_like(x);
  for (int i = 0; i < kIterationCount; ++i) {
    const at::Tensor unconstrained = blur.SolveProximal(channel, x - dual, kRho, stop_token) + dual;
    x = unconstrained.clamp(-1, 1);
    dual = unconstrained - x;
    const at::Tensor residual = tensor::ApplyBoxFilter(channel - blur.Apply(x), 3);
    if (residual.abs().max().item<double>() <= kTolerance + kNoiseMultiple * sigma) return false;
  }
  return true;
}

// Returns the scene's linear light, which may exceed 1, by Richardson-Lucy deconvolution with
// momentum. A clipped pixel is only a lower bound (Whyte, Sivic and Zisserman 2014).
at::Tensor EstimateLight(const operators::Operator& blur, const at::Tensor& y, double gamma,
                         const std::stop_token& stop_token) {
  constexpr int kIterationCount = 18;
  const at::Tensor measured = ((y + 1) / 2).clamp_min_(0).pow_(gamma).add_(kBlackLevel);
  const at::Tensor min_ratio = (y > kClippingThreshold).to(at::kFloat);
  at::Tensor light = blur.ComputeInitialEstimate(measured);
  at::Tensor previous = light;
  for (int i = 0; i < kIterationCount; ++i) {
    tensor::ThrowIfStopRequested(stop_token);
    const double momentum = i / (i + 3.0);
    const at::Tensor extrapolated =
        (light / previous).mul_(momentum).add_(1 - momentum).mul_(light);
    const at::Tensor ratio =
        (measured / blur.Apply(extrapolated).clamp_min_(kBlackLevel)).clamp_min_(min_ratio);
    previous = light;
    // Outside the image, the ratio counts as 1.
    light = blur.Adjoint(ratio - 1).add_(1).mul_(extrapolated).clamp_min_(kBlackLevel / 2);
  }
  return light;
}

}  // namespace

// With a gamma of 1, only overexposed tiles change, so the run time is proportional to their area.
at::Tensor LinearizeMeasurement(const at::Tensor& kernel, const at::Tensor& y, double gamma,
                                double sigma, const std::stop_token& stop_token) {
  const int64_t margin = 2 * std::ranges::max(kernel.sizes()) + 8;
  const int64_t side = std::max<int64_t>(384, 8 * margin);
  const auto encode = [&](const at::Tensor& light) {
    return (light - kBlackLevel).clamp_(0, 1).pow_(1 / gamma).mul_(2).sub_(1);
  };
  return tensor::MapOverlappingTiles(y, side, margin, [&](const Rect& rect) -> at::Tensor {
    const at::Tensor tile = tensor::Crop(y, rect);
    if (gamma == 1 && tile.amax().item<double>() <= kClippingThreshold) return {};
    const auto blur =
        operators::MakeBlur(kernel, tensor::GetBounds(tile), operators::BoundaryMode::kOpen);
    if (gamma == 1 && !IsOverexposed(*blur, tile, sigma, stop_token)) return {};
    std::vector<at::Tensor> channels;  // One at a time, which fits in the CPU cache.
    for (const at::Tensor& channel : tile.split(1)) {
      const at::Tensor light = EstimateLight(*blur, channel, gamma, stop_token);
      channels.push_back(channel + blur->Apply(encode(light)) - encode(blur->Apply(light)));
    }
    return at::cat(channels);
  });
}

}  // namespace recon::pipeline
