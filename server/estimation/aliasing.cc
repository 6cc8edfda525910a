#include "server/estimation/aliasing.h"

#include <algorithm>

#include "server/estimation/patches.h"
#include "server/tensor/dct.h"

namespace recon::estimation {

// Compares the highest DCT frequencies of 8x8 patches with the middle ones.
Aliasing EstimateAliasing(const at::Tensor& image) {
  constexpr int64_t kSide = 8;
  constexpr double kMaxPatchCount = 4'000;
  constexpr double kMinPower = 1e-6;
  // The prior was trained with this offset and range (models/training/tasks.py).
  constexpr double kNeutralLogRatio = -2.4;
  // Over 39 photos, about 75% of bicubic reductions are below the first level, and more than half
  // of nearest-neighbour ones above the second.
  constexpr double kAntialiasedLevel = 0.2;
  constexpr double kAliasedLevel = 0.6;
  // Sharpened aliasing is worse than softened texture, so a confident level is raised by this.
  constexpr double kLevelBias = 0.6;
  if (std::min(image.size(1), image.size(2)) < kSide) return {};

  const at::Tensor patches = SamplePatches(image, {}, kSide, kMaxPatchCount).mean(1);
  const at::Tensor indices = at::arange(kSide);
  const at::Tensor dct = tensor::MakeDctBasis(kSide);
  const at::Tensor power = dct.matmul(patches).matmul(dct.t()).square_();
  const at::Tensor band = at::maximum(indices, indices.unsqueeze(1));
  const auto average = [&](const at::Tensor& mask) {
    return (power * mask).sum({1, 2}) / mask.sum() + kMinPower;
  };
  const at::Tensor middle = average((band == 3) | (band == 4));
  const at::Tensor is_drawn = (patches.diff() == 0).to(at::kFloat).mean({1, 2}) > 0.5;
  const at::Tensor weights = middle.sqrt().masked_fill_(is_drawn, 0);
  // In a drawing, a few remaining patches must not decide.
  const at::Tensor total_weight = weights.sum().clamp_min(0.1 * middle.sqrt().sum());
  const at::Tensor levels = (average(band == 7) / middle).log() - kNeutralLogRatio;
  const auto level = ((levels * weights).sum() / total_weight).item<double>();
  const double confidence =
      std::clamp((level - kAntialiasedLevel) / (kAliasedLevel - kAntialiasedLevel), 0.0, 1.0);
  return {std::clamp(level + kLevelBias * confidence, -1.0, 1.5), confidence};
}

}  // namespace recon::estimation
