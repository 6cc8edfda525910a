#include "server/operators/mask.h"

#include <utility>

#include "common/limits.h"
#include "server/operators/conjugate_gradients.h"
#include "server/tensor/image_ops.h"

namespace recon::operators {
namespace {

// Interpolates the known pixels with a thin-plate spline under low tension. Each scale is
// initialized from the next coarser one, so a few iterations suffice for a hole of any width.
at::Tensor FillFromCoarserScale(const at::Tensor& y, const at::Tensor& known_mask,
                                const std::stop_token& stop_token) {
  const at::Tensor hole = 1 - known_mask;
  if (!hole.any().item<bool>() || hole.numel() == 1) return y;
  const at::Tensor known_fraction = tensor::DownsampleArea(known_mask, 2);
  const at::Tensor coarse =
      FillFromCoarserScale(tensor::DownsampleArea(y, 2) / known_fraction.clamp_min(0.25),
                           (known_fraction > 0).to(at::kFloat), stop_token);
  const at::Tensor initial_fill =
      at::addcmul(y, hole, tensor::UpsampleBicubic(coarse, 2, tensor::GetBounds(y)));
  // Twelve iterations propagate little further than the margin, and a tile fits in the CPU cache.
  const int64_t side = y.is_cpu() ? 320 : kMaxSide;
  return tensor::MapOverlappingTiles(initial_fill, side, 16, [&](const Rect& tile) -> at::Tensor {
    const at::Tensor missing = tensor::Crop(hole, tile).contiguous(),
                     x = tensor::Crop(initial_fill, tile);
    const auto apply_bending = [&](const at::Tensor& v) {
      constexpr double kTension = 0.5;
      return tensor::ApplyLaplacian(tensor::ApplyLaplacian(v).add_(v, kTension)).mul_(missing);
    };
    return x - SolveConjugateGradients(
                   {.apply = apply_bending, .tolerance = 1e-6, .max_iterations = 12},
                   apply_bending(x), stop_token);
  });
}

class Mask final : public Operator {
 public:
  explicit Mask(at::Tensor known_mask) : known_mask_(std::move(known_mask)) {}

  Kind kind() const override { return Kind::kMask; }
  at::Tensor Apply(const at::Tensor& x) const override { return x * known_mask_; }
  at::Tensor Adjoint(const at::Tensor& y) const override { return y * known_mask_; }
  tensor::Iterations IterateProximal(ProximalProblem problem, at::Tensor& x) const override {
    x = at::addcmul(problem.x0, known_mask_, problem.y - problem.x0, 1 / (1 + problem.rho));
    co_return;
  }
  at::Tensor ComputeInitialEstimate(const at::Tensor& y) const override {
    return FillSmoothly(y, known_mask_, {});
  }
  at::Tensor known_mask() const override { return known_mask_; }

 private:
  at::Tensor known_mask_;
};

}  // namespace

at::Tensor FillSmoothly(const at::Tensor& y, const at::Tensor& known_mask,
                        const std::stop_token& stop_token) {
  return FillFromCoarserScale(y * known_mask, known_mask, stop_token).clamp(-1, 1);
}

std::shared_ptr<const Operator> MakeMask(at::Tensor known_mask) {
  return std::make_shared<Mask>(std::move(known_mask));
}

}  // namespace recon::operators
