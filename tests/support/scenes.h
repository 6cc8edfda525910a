// Synthetic scenes and blurs for the estimators' tests.
#pragma once

#include <ATen/ATen.h>

#include <cmath>

#include "server/operators/blur.h"
#include "server/tensor/image_ops.h"

namespace recon {

// Returns a dead leaves image: overlapping discs of all sizes, which have the power spectrum of a
// photo.
inline at::Tensor MakeDeadLeavesImage(int64_t side = 256) {
  const at::Tensor image = at::full({1, side, side}, 0.5), line = at::arange(side);
  for (int i = 1; i <= 600; ++i) {
    const at::Tensor disc_parameters = at::rand({3});
    const at::Tensor squares = (line - side * disc_parameters[0]).square() +
                               (line.unsqueeze(1) - side * disc_parameters[1]).square();
    image.masked_fill_(squares < static_cast<double>(side * side) / (8.192 * i),
                       0.25 + 0.5 * disc_parameters[2]);
  }
  return image;
}

// Returns a `side` x `side` kernel: a curved path whose speed increases, so that it is not
// symmetric.
inline at::Tensor MakeShakeKernel(int64_t side) {
  const at::Tensor t = at::linspace(0, 1, 10 * side).pow(1.3);
  const auto render = [&](const at::Tensor& path) {
    const at::Tensor positions =
        (path - path.mean()) * (0.7 * static_cast<double>(side)) + side / 2;
    return (1 - (at::arange(side).unsqueeze(1) - positions).abs()).clamp_min(0);
  };
  const at::Tensor kernel = render(0.5 * (3.5 * t).sin()).mm(render(t).t());
  return kernel / kernel.sum();
}

// Adds noise of 0.003.
inline at::Tensor BlurScene(const at::Tensor& scene, const at::Tensor& kernel) {
  return operators::MakeBlur(kernel, tensor::GetBounds(scene), operators::BoundaryMode::kMirrored)
             ->Apply(scene) +
         0.003 * at::randn_like(scene);
}

}  // namespace recon
