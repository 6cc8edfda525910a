#include "server/pipeline/transparency.h"

#include "server/operators/mask.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/pixels.h"

namespace recon::pipeline {
namespace {

at::Tensor ReadAlpha(const Image& image, const Rect& rect) {
  return tensor::ToTensor(image.ExtractAlpha().Read(rect));
}

// Turns the smooth transition of an interpolated `alpha` into an antialiased edge at its half
// level.
at::Tensor SharpenEdges(const at::Tensor& alpha) {
  const Rect bounds = tensor::GetBounds(alpha);
  const at::Tensor padded = tensor::CropWithReflection(alpha, bounds.ExpandBy(1));
  const auto shift = [&](int64_t y, int64_t x) {
    return tensor::Crop(padded, bounds.TranslateBy(1 + y, 1 + x));
  };
  const at::Tensor slope = at::hypot(shift(1, 0) - shift(-1, 0), shift(0, 1) - shift(0, -1)) / 2;
  return (0.5 + (alpha - 0.5) / slope.clamp_min(1e-6)).clamp(0, 1);
}

}  // namespace

VisibleColors ReadVisibleColors(const Image& image, const Rect& rect, const at::Tensor& missing) {
  const at::Tensor values = tensor::ToTensor(image.Read(rect));
  if (!image.has_alpha()) return {values};
  at::Tensor weight = ReadAlpha(image, rect).clamp_min_(0);
  const at::Tensor visible = weight > 0;
  if (visible.all().item<bool>()) return {values};
  if (missing.defined()) weight.masked_fill_(tensor::Crop(missing, rect), 0);
  return {at::where(visible, values, tensor::FillByPushPull(values * weight, weight)), visible};
}

Image FillAlpha(const Image& image, const at::Tensor& missing, const Rect& context,
                const Rect& target) {
  // A cutout has partial alpha only along its outline. A gradient or a shadow has more.
  constexpr double kMaxOutlineWidth = 4;
  if (!image.has_alpha()) return image;
  const at::Tensor alpha = ReadAlpha(image, context);
  const at::Tensor hole = tensor::Crop(missing, context);
  const at::Tensor known_values = alpha.masked_select(~hole);
  const auto [low, high] = at::aminmax(known_values);
  at::Tensor filled = low.expand_as(alpha);
  if (!low.equal(high)) {
    const at::Tensor known = hole.logical_not().to(at::kFloat);
    filled = ((operators::MakeMask(known)->ComputeInitialEstimate(2 * alpha - 1) + 1) / 2)
                 .clamp(low, high);
    const at::Tensor is_opaque = filled > 0.5;
    const at::Tensor outline_length = is_opaque.diff(1, 1).sum() + is_opaque.diff(1, 2).sum();
    const at::Tensor partial_count = ((known_values > 0.02) & (known_values < 0.98)).sum();
    if ((partial_count <= kMaxOutlineWidth * outline_length).item<bool>()) {
      filled = SharpenEdges(filled).clamp(low, high);
    }
  }
  const Rect part = target.TranslateBy(-context.y, -context.x);
  return image.PasteAlpha(target.y, target.x,
                          tensor::ToPixels(tensor::Crop(at::where(hole, filled, alpha), part)));
}

Image MakeOpaque(const Image& image, const Rect& target, const at::Tensor& pixels) {
  if (!image.has_alpha()) return image;
  const at::Tensor alpha = ReadAlpha(image, target);
  return image.PasteAlpha(
      target.y, target.x,
      tensor::ToPixels(pixels.defined() ? alpha.masked_fill_(tensor::Crop(pixels, target), 1)
                                        : alpha.fill_(1)));
}

}  // namespace recon::pipeline
