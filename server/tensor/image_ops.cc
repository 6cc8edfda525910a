#include "server/tensor/image_ops.h"

#include <algorithm>

namespace recon::tensor {
namespace {

at::Tensor MakeReflectedIndices(int64_t first, int64_t count, int64_t size, at::Device device) {
  const int64_t period = std::max<int64_t>(2 * (size - 1), 1);
  const at::Tensor folded = at::arange(first, first + count, at::device(device)).remainder(period);
  return at::minimum(folded, period - folded);
}

}  // namespace

at::Tensor Crop(const at::Tensor& image, const Rect& rect) {
  return image.narrow(1, rect.y, rect.height).narrow(2, rect.x, rect.width);
}

at::Tensor CropWithReflection(const at::Tensor& image, const Rect& rect) {
  const auto crop_axis = [](const at::Tensor& x, int64_t axis, int64_t first, int64_t count) {
    if (first >= 0 && first + count <= x.size(axis)) return x.narrow(axis, first, count);
    return x.index_select(axis, MakeReflectedIndices(first, count, x.size(axis), x.device()));
  };
  // Narrowing the columns first keeps the cost of a tile independent of the image's width.
  if (rect.x >= 0 && rect.x + rect.width <= image.size(2)) {
    return crop_axis(image.narrow(2, rect.x, rect.width), 1, rect.y, rect.height);
  }
  return crop_axis(crop_axis(image, 1, rect.y, rect.height), 2, rect.x, rect.width);
}

at::Tensor CropWithReflectionAdjoint(const at::Tensor& extended, const Rect& rect,
                                     const Rect& image_bounds) {
  if (rect == image_bounds) return extended;
  const int64_t channels = extended.size(0);
  const at::Device device = extended.device();
  const at::Tensor rows =
      extended.new_zeros({channels, image_bounds.height, rect.width})
          .index_add_(1, MakeReflectedIndices(rect.y, rect.height, image_bounds.height, device),
                      extended);
  return rows.new_zeros({channels, image_bounds.height, image_bounds.width})
      .index_add_(2, MakeReflectedIndices(rect.x, rect.width, image_bounds.width, device), rows);
}

at::Tensor Resize(const at::Tensor& image, int64_t height, int64_t width) {
  if (image.size(1) == height && image.size(2) == width) return image;
  return at::_upsample_bicubic2d_aa(image.unsqueeze(0), {height, width}, false)[0];
}

at::Tensor DownsampleArea(const at::Tensor& image, int64_t factor) {
  return factor == 1 ? image : at::avg_pool2d(image, factor, factor, 0, /*ceil_mode=*/true);
}

at::Tensor UpsampleBicubic(const at::Tensor& image, int64_t factor, const Rect& image_bounds) {
  return Crop(Resize(image, factor * image.size(1), factor * image.size(2)),
              {0, 0, image_bounds.height, image_bounds.width});
}

at::Tensor UpsampleBilinear(const at::Tensor& image, int64_t factor, const Rect& image_bounds) {
  return Crop(
      at::upsample_bilinear2d(image.unsqueeze(0), {factor * image.size(1), factor * image.size(2)},
                              /*align_corners=*/false)[0],
      {0, 0, image_bounds.height, image_bounds.width});
}

at::Tensor ApplyLaplacian(const at::Tensor& x) {
  const at::Tensor out = at::zeros_like(x);
  for (const int64_t axis : {1, 2}) {
    const at::Tensor step = x.diff(1, axis);
    out.slice(axis, 1).add_(step);
    out.slice(axis, 0, -1).sub_(step);
  }
  return out;
}

at::Tensor FillByPushPull(const at::Tensor& weighted, const at::Tensor& weight) {
  const at::Tensor is_known = weight > 0;
  at::Tensor values = weighted / weight.where(is_known, 1);
  if (weight.numel() == 1 || is_known.all().item<bool>()) return values;
  const at::Tensor coarse = FillByPushPull(DownsampleArea(weighted, 2), DownsampleArea(weight, 2));
  return at::where_out(values, is_known, values, UpsampleBilinear(coarse, 2, GetBounds(weight)));
}

at::Tensor MapOverlappingTiles(const at::Tensor& image, int64_t side, int64_t margin,
                               const std::function<at::Tensor(const Rect&)>& transform) {
  const Rect image_bounds = GetBounds(image);
  at::Tensor result = image;
  for (int64_t top = 0; top < image_bounds.height; top += side) {
    for (int64_t left = 0; left < image_bounds.width; left += side) {
      const Rect tile = Rect{top, left, side, side}.IntersectWith(image_bounds),
                 expanded_tile = tile.ExpandBy(margin).IntersectWith(image_bounds);
      const at::Tensor pixels = transform(expanded_tile);
      if (!pixels.defined()) continue;
      if (result.is_same(image)) result = image.clone(at::MemoryFormat::Contiguous);
      Crop(result, tile).copy_(Crop(pixels, tile.TranslateBy(-expanded_tile.y, -expanded_tile.x)));
    }
  }
  return result;
}

}  // namespace recon::tensor
