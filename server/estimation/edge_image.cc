#include "server/estimation/edge_image.h"

#include <algorithm>
#include <cmath>

#include "server/tensor/image_ops.h"

namespace recon::estimation {
namespace {

constexpr int64_t kCellSide = 16;

// Returns [2, H / kCellSide, W / kCellSide]: each cell's weighted sum of squared differences along
// y and x. It allocates no temporary of the image's size.
at::Tensor SumCellEnergies(const EdgeImage& image) {
  const at::Tensor values = image.values.contiguous();
  const at::Tensor weight = image.weight.contiguous();
  const int64_t height = values.size(1);
  const int64_t width = values.size(2);
  at::Tensor energies = at::zeros({2, height / kCellSide, width / kCellSide});
  auto cells = energies.accessor<float, 3>();
  for (int64_t y = 0; y < cells.size(1) * kCellSide; ++y) {
    const float* row = values.const_data_ptr<float>() + y * width;
    const float* next_row = y + 1 < height ? row + width : row;
    const float* weights = weight.const_data_ptr<float>() + y * width;
    for (int64_t column = 0; column < cells.size(2); ++column) {
      const int64_t end = std::min((column + 1) * kCellSide, width - 1);
      float vertical = 0;
      float horizontal = 0;
#pragma omp simd reduction(+ : vertical, horizontal)
      for (int64_t x = column * kCellSide; x < end; ++x) {
        vertical += weights[x] * (next_row[x] - row[x]) * (next_row[x] - row[x]);
        horizontal += weights[x] * (row[x + 1] - row[x]) * (row[x + 1] - row[x]);
      }
      cells[0][y / kCellSide][column] += vertical;
      cells[1][y / kCellSide][column] += horizontal;
    }
  }
  return energies;
}

Rect FindMostEdges(const EdgeImage& image, int64_t side) {
  const Rect bounds = tensor::GetBounds(image.values);
  const Rect size = bounds.IntersectWith({0, 0, side, side});
  if (size == bounds) return bounds;
  // A cell counts by its weaker direction, because a straight edge shows only half of the blur.
  const at::Tensor cells = SumCellEnergies(image).amin(0, /*keepdim=*/true).sqrt();
  const at::Tensor sums = at::avg_pool2d(at::avg_pool2d(cells, {size.height / kCellSide, 1}, 1),
                                         {1, size.width / kCellSide}, 1);
  const auto index = sums.argmax().item<int64_t>();
  return size.TranslateBy(index / sums.size(2) * kCellSide, index % sums.size(2) * kCellSide)
      .IntersectWith(bounds);
}

}  // namespace

at::Tensor ComputeGradients(const at::Tensor& image) {
  const at::Tensor plane = image[0];
  at::Tensor gradients = at::empty({2, image.size(1), image.size(2)});
  for (const int64_t axis : {0, 1}) {
    at::Tensor differences = gradients[axis].slice(axis, 0, -1);
    at::sub_out(differences, plane.slice(axis, 1), plane.slice(axis, 0, -1));
    gradients[axis].select(axis, -1).zero_();
  }
  return gradients;
}

EdgeImage ShrinkImage(const EdgeImage& image, double scale) {
  const auto resize = [&](const at::Tensor& plane) {
    return tensor::Resize(plane, std::llround(static_cast<double>(plane.size(1)) * scale),
                          std::llround(static_cast<double>(plane.size(2)) * scale));
  };
  return {resize(image.values), resize(image.weight).clamp_(0, 1), image.noise_std * scale};
}

EdgeImage SelectWindow(const EdgeImage& image) {
  constexpr int64_t kMaxSide = 512;
  const Rect rect = FindMostEdges(image, kMaxSide);
  return {tensor::Crop(image.values, rect).clone(), tensor::Crop(image.weight, rect).clone(),
          image.noise_std};
}

EdgeImage NormalizeWindow(const EdgeImage& window, double gamma) {
  constexpr double kTypicalStd = 0.22;
  constexpr double kMinStd = 0.01;
  const at::Tensor encoded = window.values.clamp_min(0);
  // Dividing by the slope at a typical value keeps the scale of the noise.
  const double typical_value = std::sqrt(encoded.square().mean().item<double>()) + kMinStd;
  const at::Tensor values = encoded.pow(gamma).div_(gamma * std::pow(typical_value, gamma - 1));
  const auto [std, mean] = at::std_mean(values);
  const double gain = kTypicalStd / (std.item<double>() + kMinStd);
  return {(values - mean).mul_(gain), window.weight, gain * window.noise_std};
}

}  // namespace recon::estimation
