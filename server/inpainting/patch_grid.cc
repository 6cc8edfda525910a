#include "server/inpainting/patch_grid.h"

#include <cmath>

#include "server/tensor/masks.h"

namespace recon::inpainting {

Rect PatchGrid::ComputePaddedBounds(const Rect& image_bounds) const {
  return {-stride(), -stride(), RoundUp(image_bounds.height, stride()) + side_,
          RoundUp(image_bounds.width, stride()) + side_};
}

at::Tensor PatchGrid::FindSourceCorners(const at::Tensor& known_mask) const {
  constexpr int64_t kMaxSources = 8192;
  const at::Tensor corners = tensor::FindFullSquares(known_mask > 0, side_)[0].nonzero();
  return corners.slice(0, 0, std::nullopt,
                       std::max<int64_t>(CeilDiv(corners.size(0), kMaxSources), 1));
}

at::Tensor PatchGrid::ComputePatchMeans(const at::Tensor& mask) const {
  return at::avg_pool2d(mask, side_, stride());
}

std::vector<at::Tensor> PatchGrid::ComputeFillOrder(const at::Tensor& known_mask,
                                                    double min_known_ratio) const {
  const at::Tensor known_fraction = ComputePatchMeans(known_mask);
  const at::Tensor layer_indices =
      tensor::ComputeChessboardDistances(known_fraction > min_known_ratio * known_fraction.max())
          .masked_fill_(known_fraction == 1, -1)[0];
  std::vector<at::Tensor> layers;
  for (int index = 0, last_index = layer_indices.max().item<int>(); index <= last_index; ++index) {
    const at::Tensor layer = stride() * (layer_indices == index).nonzero();
    if (layer.size(0) > 0) layers.push_back(layer);
  }
  return layers;
}

at::Tensor PatchGrid::ExtractPatches(const at::Tensor& image, const at::Tensor& corners,
                                     int64_t step) const {
  return image.unfold(1, side_, 1)
      .unfold(2, side_, 1)
      .slice(3, step / 2, side_, step)
      .slice(4, step / 2, side_, step)
      .permute({1, 2, 0, 3, 4})
      .index({corners.select(1, 0), corners.select(1, 1)});
}

void PatchGrid::Blend(const at::Tensor& patches, const at::Tensor& corners,
                      const at::Tensor& image) const {
  const at::Tensor offsets = at::arange(side_, corners.options());
  const at::Tensor window = ((offsets + 0.5) * (M_PI / static_cast<double>(side_))).sin().square();
  const at::Tensor rows = corners.narrow(1, 0, 1) + offsets,
                   columns = corners.narrow(1, 1, 1) + offsets;
  const at::Tensor indices = rows.unsqueeze(2) * image.size(2) + columns.unsqueeze(1);
  image.flatten(1).index_add_(1, indices.flatten(),
                              (patches * at::outer(window, window)).transpose(0, 1).flatten(1));
}

}  // namespace recon::inpainting
