#include "server/estimation/patches.h"

#include <cmath>

namespace recon::estimation {
namespace {

// The `usable` mask is ignored if fewer patches lie entirely inside it.
constexpr int64_t kMinPatchCount = 16;
// On the 0..1 scale, a larger value is clipped. 10-bit white, shifted into 16 bits, is just
// below 1.
constexpr double kWhiteThreshold = 0.999;
// A patch is excluded if at least this fraction of its values is clipped.
constexpr double kMaxClippedFraction = 0.1;
// No patch is excluded if that would divide the patch count by at least this factor.
constexpr int kMaxPatchReduction = 5;

}  // namespace

at::Tensor SamplePatches(const at::Tensor& image, const at::Tensor& usable, int64_t side,
                         double max_count) {
  const int64_t pixel_count =
      usable.defined() ? usable.count_nonzero().item<int64_t>() : image[0].numel();
  const auto step =
      static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(pixel_count) / max_count)));
  // The stride is odd, so that patches do not align with JPEG blocks.
  const auto split = [&](const at::Tensor& planes) {
    return planes.unfold(1, side, step | 1).unfold(2, side, step | 1).permute({1, 2, 0, 3, 4});
  };
  at::Tensor patches = split(image);
  const at::Tensor is_usable = usable.defined() ? split(usable).all({2, 3, 4}) : usable;
  if (!usable.defined()) {
    patches = patches.flatten(0, 1);
  } else if (is_usable.count_nonzero().item<int64_t>() >= kMinPatchCount) {
    patches = patches.index({is_usable});
  } else {
    return SamplePatches(image, {}, side, max_count);
  }
  const at::Tensor clipped = ((patches == 0) | ((patches > kWhiteThreshold) & (patches <= 1)))
                                 .to(at::kFloat)
                                 .mean({1, 2, 3});
  const at::Tensor is_varying = (patches.amax({2, 3}) > patches.amin({2, 3})).any(1);
  const at::Tensor selected = patches.index({is_varying & (clipped < kMaxClippedFraction)});
  return kMaxPatchReduction * selected.size(0) > patches.size(0) ? selected : patches;
}

}  // namespace recon::estimation
