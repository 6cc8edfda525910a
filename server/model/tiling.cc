#include "server/model/tiling.h"

#include <algorithm>

#include "server/tensor/device_transfer.h"

namespace recon::model {
namespace {

constexpr int64_t kMinOverlap = 16;

}  // namespace

Tiling::Axis::Axis(PriorShape prior, int64_t length)
    : size(RoundUp(length, prior.size_multiple)), side(size), starts{0} {
  if (size <= prior.max_tile_side || !prior.any_size()) return;
  const int64_t unit = prior.size_multiple, overlap = RoundUp(kMinOverlap, unit);
  const int64_t count = CeilDiv(size - overlap, prior.max_tile_side - overlap);
  side = RoundUp(CeilDiv(size + (count - 1) * overlap, count), unit);
  for (int64_t i = 1; i < count; ++i)
    starts.push_back((size - side) / unit * i / (count - 1) * unit);
}

at::Tensor Tiling::Axis::Weights(int64_t index) const {
  const at::Tensor weights = at::ones({side});
  // A raised cosine gives near-zero weight to a tile's outermost pixels, which are affected by its
  // padding.
  const auto make_ramp = [](int64_t length) {
    return ((at::arange(length) + 0.5) * (M_PI_2 / static_cast<double>(length))).sin().square();
  };
  if (index > 0) {
    const int64_t overlap = starts[index - 1] + side - starts[index];
    weights.narrow(0, 0, overlap).mul_(make_ramp(overlap));
  }
  if (index + 1 < std::ssize(starts)) {
    const int64_t overlap = starts[index] + side - starts[index + 1];
    weights.narrow(0, side - overlap, overlap).mul_(1 - make_ramp(overlap));
  }
  return weights;
}

Tiling::Tiling(PriorShape prior, int64_t height, int64_t width)
    : rows_(prior, height), columns_(prior, width) {}

Rect Tiling::tile(int64_t index) const {
  const int64_t column_count = std::ssize(columns_.starts);
  return {rows_.starts[index / column_count], columns_.starts[index % column_count], rows_.side,
          columns_.side};
}

at::Tensor Tiling::Weights(int64_t index, at::Device device) const {
  const int64_t column_count = std::ssize(columns_.starts);
  return at::outer(tensor::CopyToDeviceAsync(rows_.Weights(index / column_count), device),
                   tensor::CopyToDeviceAsync(columns_.Weights(index % column_count), device));
}

}  // namespace recon::model
