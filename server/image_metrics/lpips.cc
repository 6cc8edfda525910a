#include "server/image_metrics/lpips.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace recon::image_metrics {
namespace {

constexpr int64_t kMinSide = 16;  // Maps to one position in the last block.
constexpr int64_t kMargin = 96;   // That position's receptive field adds 90 pixels a side.

}  // namespace

absl::StatusOr<Lpips> Lpips::Make(const model::StateDict& trunk, int64_t tile) {
  Lpips lpips;
  lpips.tile_ = tile;
  int64_t index = 0;  // torchvision's layer indices include ReLU and pooling layers.
  for (const int layers : {2, 2, 3, 3, 3}) {
    std::vector<Layer>& block = lpips.blocks_.emplace_back();
    for (int i = 0; i < layers; ++i, index += 2) {
      const std::string name = absl::StrCat(kPrefix, index);
      if (!trunk.contains(name + ".weight") || !trunk.contains(name + ".bias")) {
        return absl::InvalidArgumentError(absl::StrCat("layer ", name, " is missing"));
      }
      block.push_back({trunk.at(name + ".weight").contiguous(at::MemoryFormat::ChannelsLast),
                       trunk.at(name + ".bias")});
    }
    ++index;
  }
  return lpips;
}

std::optional<double> Lpips::operator()(const at::Tensor& image,
                                        const at::Tensor& reference) const {
  const int64_t height = image.size(1), width = image.size(2);
  if (std::min(height, width) < kMinSide || height * width > kMaxPixels) return std::nullopt;
  const at::Tensor shift = at::tensor({-0.030F, -0.088F, -0.188F}).view({3, 1, 1});
  const at::Tensor scale = at::tensor({0.458F, 0.448F, 0.450F}).view({3, 1, 1});
  const at::Tensor pair = (2 * at::stack({image, reference}) - 1 - shift) / scale;
  const at::Tensor heads = GetLpipsHeads();

  double distance = 0;
  for (int64_t y = 0; y < height; y += tile_) {
    for (int64_t x = 0; x < width; x += tile_) {
      const int64_t top = std::min(y, kMargin), left = std::min(x, kMargin);
      at::Tensor maps = pair.slice(2, y - top, y + tile_ + kMargin)
                            .slice(3, x - left, x + tile_ + kMargin)
                            .contiguous(at::MemoryFormat::ChannelsLast);
      for (int64_t level = 0, head_offset = 0; level < std::ssize(blocks_); ++level) {
        if (level > 0) maps = at::max_pool2d(maps, 2);
        for (const Layer& layer : blocks_[level]) {
          maps = at::conv2d(maps, layer.weight, layer.bias, 1, 1).relu_();
        }
        const at::Tensor interior = maps.slice(2, top >> level, (top + tile_) >> level)
                                        .slice(3, left >> level, (left + tile_) >> level);
        const at::Tensor normalized = interior / (interior.norm(2, 1, /*keepdim=*/true) + 1e-10);
        const at::Tensor squared_differences =
            (normalized[0] - normalized[1]).square_().sum({1, 2});
        distance +=
            squared_differences.dot(heads.narrow(0, head_offset, squared_differences.numel()))
                .item<double>() /
            static_cast<double>((height >> level) * (width >> level));
        head_offset += squared_differences.numel();
      }
    }
  }
  return distance;
}

}  // namespace recon::image_metrics
