#include "server/inpainting/hole_partition.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>
#include <utility>

#include <opencv2/imgproc.hpp>
#include "server/inpainting/holes.h"
#include "server/tensor/cv_mat.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"

namespace recon::inpainting {
namespace {

// Connected holes are labelled on a grid with cells of this many pixels a side.
constexpr int64_t kCellSide = 8;
// The fixed overhead of a group, as an equivalent number of pixels.
constexpr int64_t kGroupCost = 4096;

// Missing pixels that are not split between groups: a wide hole, or one cell of a narrow one.
struct Unit {
  Rect bounds;  // Of its cells, in pixels.
  int label = 0;
};

Rect ComputeBounds(std::span<const Unit> units) {
  return std::ranges::fold_left(units, units.front().bounds, [](Rect bounds, const Unit& unit) {
    return bounds.UniteWith(unit.bounds);
  });
}

class HolePartitioner {
 public:
  explicit HolePartitioner(const at::Tensor& missing)
      : missing_(missing.cpu()), bounds_(tensor::GetBounds(missing)) {}

  std::vector<HoleGroup> Partition() && {
    std::map<int64_t, std::vector<Unit>> units_by_scale;
    for (const std::vector<Unit>& cells : FindHoles()) {
      const Unit hole{ComputeBounds(cells), cells.front().label};
      const int64_t scale = FindCoarsestScale(
          MakeMask({&hole, 1}, hole.bounds.ExpandBy(kCellSide).IntersectWith(bounds_)));
      if (scale == 1) {
        units_by_scale[scale].append_range(cells);
      } else {
        units_by_scale[scale].push_back(hole);
      }
    }
    std::vector<HoleGroup> groups;
    for (auto& [scale, units] : units_by_scale) {
      for (const std::span<Unit> part : FindMinCostSplit(units, GetSourceMargin(scale)).parts) {
        HoleGroup& group = groups.emplace_back(HoleGroup{.scale = scale, .pixels = MakeHole(part)});
        group.crop = group.pixels.bounds.ExpandBy(GetSourceMargin(scale)).IntersectWith(bounds_);
        if (scale == 1) continue;
        for (const Unit& hole : part) group.wide_holes.push_back(MakeHole({&hole, 1}));
      }
    }
    return groups;
  }

 private:
  struct Split {
    std::vector<std::span<Unit>> parts;
    int64_t cost = 0;
  };

  // Returns the 8-connected components of the cells that have a missing pixel, and sets `labels_`.
  std::vector<std::vector<Unit>> FindHoles() {
    std::vector<std::vector<Unit>> holes(
        cv::connectedComponents(tensor::ToMat(tensor::CountInCells(missing_, kCellSide) > 0),
                                labels_) -
        1);
    for (int y = 0; y < labels_.rows; ++y) {
      for (int x = 0; x < labels_.cols; ++x) {
        const int label = labels_(y, x);
        if (label == 0) continue;
        holes[label - 1].push_back(
            {Rect{y, x, 1, 1}.ScaleBy(kCellSide).IntersectWith(bounds_), label});
      }
    }
    return holes;
  }

  // Returns the cheaper of one crop for all `units` and the best splits of their two halves.
  Split FindMinCostSplit(std::span<Unit> units, int64_t margin) const {
    const Rect bounds = ComputeBounds(units);
    Split unsplit{{units}, bounds.ExpandBy(margin).IntersectWith(bounds_).area() + kGroupCost};
    if (std::max(bounds.height, bounds.width) <= 2 * margin) return unsplit;
    const auto second = std::ranges::partition(units, [&](const Unit& unit) {
      const Rect& part = unit.bounds;
      return bounds.height > bounds.width ? 2 * part.y + part.height < 2 * bounds.y + bounds.height
                                          : 2 * part.x + part.width < 2 * bounds.x + bounds.width;
    });
    if (second.empty() || second.size() == units.size()) return unsplit;
    Split halves = FindMinCostSplit(units.first(units.size() - second.size()), margin);
    const Split other = FindMinCostSplit(second, margin);
    halves.parts.append_range(other.parts);
    halves.cost += other.cost;
    return halves.cost < unsplit.cost ? halves : unsplit;
  }

  // Returns a bool mask over `rect`, which contains `units`, of their missing pixels.
  at::Tensor MakeMask(std::span<const Unit> units, const Rect& rect) const {
    const at::Tensor mask = at::zeros({1, rect.height, rect.width}, at::kBool);
    auto output = mask.accessor<bool, 3>()[0];
    const auto input = missing_.accessor<bool, 3>()[0];
    for (const auto& [bounds, label] : units) {
      for (int64_t y = bounds.y; y < bounds.y + bounds.height; ++y) {
        const int* labels = labels_[static_cast<int>(y / kCellSide)];
        for (int64_t x = bounds.x; x < bounds.x + bounds.width; ++x) {
          if (labels[x / kCellSide] == label) output[y - rect.y][x - rect.x] = input[y][x];
        }
      }
    }
    return mask;
  }

  Hole MakeHole(std::span<const Unit> units) const {
    const Rect rect = ComputeBounds(units);
    const at::Tensor mask = MakeMask(units, rect);
    const Rect bounds = tensor::FindBounds(mask);
    return {bounds.TranslateBy(rect.y, rect.x), tensor::Crop(mask, bounds)};
  }

  at::Tensor missing_;
  Rect bounds_;
  cv::Mat1i labels_;  // Of the cells. 0 is the background.
};

}  // namespace

at::Tensor Hole::MakeMask(const Rect& rect) const {
  const at::Tensor result = mask.new_zeros({1, rect.height, rect.width});
  const Rect overlap = bounds.IntersectWith(rect);
  if (overlap.area() == 0) return result;
  tensor::Crop(result, overlap.TranslateBy(-rect.y, -rect.x))
      .copy_(tensor::Crop(mask, overlap.TranslateBy(-bounds.y, -bounds.x)));
  return result;
}

HoleGroup HoleGroup::TranslateBy(int64_t down, int64_t right) const {
  HoleGroup group = *this;
  group.crop = crop.TranslateBy(down, right);
  group.pixels.bounds = pixels.bounds.TranslateBy(down, right);
  for (Hole& hole : group.wide_holes) hole.bounds = hole.bounds.TranslateBy(down, right);
  return group;
}

std::vector<HoleGroup> PartitionHoles(const at::Tensor& missing) {
  return HolePartitioner(missing).Partition();
}

}  // namespace recon::inpainting
