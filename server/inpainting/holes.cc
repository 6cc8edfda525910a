#include "server/inpainting/holes.h"

#include <algorithm>
#include <utility>

#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"

namespace recon::inpainting {
namespace {

// The values are empirical.
struct HoleConstants {
  // A hole is too wide for a scale if it contains a square of kMaxHoleCells cells per side, each of
  // kCellSide pixels per side. The prior's effective context is a few tens of pixels
  // (docs/methods.md).
  static constexpr int64_t kCellSide = 4;
  static constexpr int64_t kMaxHoleCells = 8;
  // In pixels.
  static constexpr int64_t kMinWideSourceMargin = 128;

  // Below this missing fraction, one crop per missing pixel costs less than one pass over all of
  // them.
  static constexpr double kMinScatteredFraction = 1 / 4000.0;
  // In a scattered mask, the correlation coefficient of adjacent pixels is below this.
  static constexpr double kMaxNeighborCorrelation = 0.25;
  // In a scattered mask, every grid cell with this side in pixels contains a known pixel.
  static constexpr int64_t kEmptyCellSide = 16;
};

// Whether some cell of a grid with spacing `pitch` has no known pixel. Partial cells at the right
// and bottom edges are ignored, since they are too likely to be empty.
bool HasEmptyCell(const at::Tensor& missing, int64_t pitch) {
  return (tensor::CountInCells(missing, pitch) == pitch * pitch).any().item<bool>();
}

double ComputeTrueFraction(const at::Tensor& mask) {
  return mask.count_nonzero().item<double>() / static_cast<double>(mask.numel());
}

}  // namespace

bool IsScattered(const at::Tensor& missing) {
  const double missing_fraction = ComputeTrueFraction(missing);
  if (missing_fraction < HoleConstants::kMinScatteredFraction) return false;
  // The probability that a missing pixel's neighbour is missing too.
  double neighbor_probability = 0;
  for (const int64_t axis : {1, 2}) {
    if (missing.size(axis) == 1) continue;
    const at::Tensor both = missing.slice(axis, 1) & missing.slice(axis, 0, -1);
    neighbor_probability =
        std::max(neighbor_probability, ComputeTrueFraction(both) / missing_fraction);
  }
  return neighbor_probability - missing_fraction <
             HoleConstants::kMaxNeighborCorrelation * (1 - missing_fraction) &&
         !HasEmptyCell(missing, HoleConstants::kEmptyCellSide);
}

int64_t FindCoarsestScale(const at::Tensor& missing) {
  int64_t scale = 1;
  for (at::Tensor known_counts = tensor::CountInCells(~missing, HoleConstants::kCellSide);
       tensor::FindFullSquares(known_counts == 0, HoleConstants::kMaxHoleCells).any().item<bool>();
       known_counts = tensor::CountInCells(known_counts > 0, 2)) {
    scale *= 2;
  }
  return scale;
}

int64_t GetSourceMargin(int64_t scale) {
  return scale == 1 ? kContextMargin
                    : std::max(kContextMargin * scale, HoleConstants::kMinWideSourceMargin);
}

int64_t ComputeMaxSourceMargin(const Rect& holes) {
  int64_t scale = 1;
  while (scale * HoleConstants::kCellSide * HoleConstants::kMaxHoleCells <=
         std::min(holes.height, holes.width)) {
    scale *= 2;
  }
  return GetSourceMargin(scale);
}

}  // namespace recon::inpainting
