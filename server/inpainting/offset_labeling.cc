#include "server/inpainting/offset_labeling.h"

#include <algorithm>
#include <map>
#include <opencv2/imgproc.hpp>
#include <opencv2/imgproc/detail/gcgraph.hpp>
#include <ranges>
#include <span>
#include <utility>

namespace recon::inpainting {
namespace {

// The values are empirical.
// The weight of the distance from the smooth estimate, relative to that across a seam.
constexpr double kEstimateWeight = 0.3;
// An offset is compared with this many pixels outwards from the hole's boundary.
constexpr int kBoundaryDepth = 5;
constexpr double kBoundaryWeight = 2;
// In AssignOffsets' second sweep, an offset spreads by at most this many pixels.
constexpr int kMaxSpread = 16;
// In RefineOffsets, a seam moves by at most this many pixels.
constexpr int kMaxSeamShift = 3;
// It exceeds the cost of any seams around one pixel.
constexpr float kNoSourceCost = 1000;

class Labeler {
 public:
  Labeler(const OffsetLevel& level, OffsetMap& map)
      : level_(level), map_(map), vertex_indices_(map.size(), -1) {}

  // Gives `offset` to the subset of `pixels` that lowers the cost most.
  void Expand(cv::Point offset, std::vector<cv::Point> pixels) {
    std::erase_if(pixels,
                  [&](cv::Point p) { return map_(p) == offset || !level_.IsSource(p + offset); });
    if (pixels.empty()) return;
    // A vertex in the sink's segment takes `offset`.
    cv::detail::GCGraph<float> graph(pixels.size() + 1, 4 * pixels.size());
    for (const cv::Point p : pixels) vertex_indices_(p) = graph.addVtx();
    graph.addEdges(0, graph.addVtx(), 0, 0);  // maxFlow requires an edge.
    for (const cv::Point p : pixels) {
      const int vertex = vertex_indices_(p);
      graph.addTermWeights(vertex, ComputePixelCost(p, offset), ComputePixelCost(p, map_(p)));
      for (const cv::Point direction : kDirections) {
        const cv::Point q = p + direction;
        if (!level_.IsInHole(q) || vertex_indices_(q) > vertex) continue;
        const float neither = ComputeSeamCost(p, q, map_(p), map_(q));
        const float only_p = ComputeSeamCost(p, q, offset, map_(q));
        graph.addTermWeights(vertex, only_p, neither);
        if (vertex_indices_(q) < 0) continue;
        // The construction of Kolmogorov and Zabih (2004). The cost is a metric, so the capacity is
        // negative only by rounding.
        const float only_q = ComputeSeamCost(p, q, map_(p), offset);
        graph.addTermWeights(vertex_indices_(q), 0, only_p);
        graph.addEdges(vertex, vertex_indices_(q), std::max(only_p + only_q - neither, 0.F), 0);
      }
    }
    graph.maxFlow();
    for (const cv::Point p : pixels) {
      if (!graph.inSourceSegment(std::exchange(vertex_indices_(p), -1))) map_(p) = offset;
    }
  }

  // Changes the common offset of `region` by at most one pixel along each axis, if that lowers the
  // cost at its boundary. Returns the pixels of that boundary.
  std::vector<cv::Point> AdjustOffset(std::span<const cv::Point> region) {
    const cv::Point current = map_(region.front());
    std::vector<cv::Point> boundary;
    std::ranges::copy_if(region, std::back_inserter(boundary), [&](cv::Point p) {
      return std::ranges::any_of(kDirections, [&](cv::Point direction) {
        return !level_.Contains(p + direction) || map_(p + direction) != current;
      });
    });
    std::pair best(ComputeBoundaryCost(boundary, current), current);
    for (int i = 0; i < 9; ++i) {
      const cv::Point offset = current + cv::Point(i % 3 - 1, i / 3 - 1);
      const float cost = ComputeBoundaryCost(boundary, offset);
      if (cost < best.first) best = {cost, offset};
    }
    for (const cv::Point p : region) {
      if (level_.IsSource(p + best.second)) map_(p) = best.second;
    }
    return boundary;
  }

  // Returns the hole's pixels within kMaxSeamShift of `centers`.
  std::vector<cv::Point> FindNeighborhood(std::span<const cv::Point> centers) {
    std::vector<cv::Point> pixels;
    for (const cv::Point center : centers) {
      for (int y = -kMaxSeamShift; y <= kMaxSeamShift; ++y) {
        for (int x = -kMaxSeamShift; x <= kMaxSeamShift; ++x) {
          const cv::Point p = center + cv::Point(x, y);
          if (level_.IsInHole(p) && std::exchange(vertex_indices_(p), 0) < 0) pixels.push_back(p);
        }
      }
    }
    for (const cv::Point p : pixels) vertex_indices_(p) = -1;
    return pixels;
  }

 private:
  float ComputeDistance(cv::Point p, cv::Point q) const {
    const cv::Mat4f& features = level_.features;
    const auto read = [&](cv::Point r) {
      return features(std::clamp(r.y, 0, features.rows - 1), std::clamp(r.x, 0, features.cols - 1));
    };
    const cv::Vec4f difference = read(p) - read(q);
    return std::sqrt(difference.dot(difference));
  }

  // Of the adjacent pixels p and q with the offsets a and b.
  float ComputeSeamCost(cv::Point p, cv::Point q, cv::Point a, cv::Point b) const {
    return a == b ? 0 : ComputeDistance(p + a, p + b) + ComputeDistance(q + a, q + b);
  }

  float ComputePixelCost(cv::Point p, cv::Point offset) const {
    if (!level_.IsSource(p + offset)) return kNoSourceCost;
    double cost = kEstimateWeight * ComputeDistance(p + offset, p);
    for (const cv::Point direction : kDirections) {
      for (int depth = 1; depth <= kBoundaryDepth; ++depth) {
        const cv::Point q = p + depth * direction;
        if (!level_.IsSource(q)) break;
        cost += kBoundaryWeight * ComputeDistance(q + offset, q);
      }
    }
    return static_cast<float>(cost);
  }

  float ComputeBoundaryCost(std::span<const cv::Point> boundary, cv::Point offset) const {
    float cost = 0;
    for (const cv::Point p : boundary) {
      // A pixel with no source keeps its offset, which adds a short seam.
      constexpr float kMaxPixelCost = 4;
      cost += level_.IsSource(p + offset) ? ComputePixelCost(p, offset) : kMaxPixelCost;
      for (const cv::Point direction : kDirections) {
        const cv::Point q = p + direction;
        if (level_.IsInHole(q) && map_(q) != map_(p))
          cost += ComputeSeamCost(p, q, offset, map_(q));
      }
    }
    return cost;
  }

  const OffsetLevel& level_;
  OffsetMap& map_;
  cv::Mat1i vertex_indices_;  // -1 between calls.
};

}  // namespace

tensor::Iterations AssignOffsets(const OffsetLevel& level, std::vector<OffsetCandidate> offsets,
                                 OffsetMap& map) {
  map = OffsetMap::zeros(level.features.size());
  const std::vector<cv::Point> pixels = level.ListHolePixels();
  Labeler labeler(level, map);
  const auto select_pixels = [&](const cv::Rect& region) {
    return std::vector(std::from_range, pixels | std::views::filter([&](cv::Point p) {
                                          return region.contains(p);
                                        }));
  };
  for (const auto& [offset, region] : offsets) {
    labeler.Expand(offset, select_pixels(region));
    co_yield {};
  }
  // The offsets that are in use may then spread beyond the pixels that have them.
  for (const OffsetCandidate& candidate : offsets) {
    const std::vector users(std::from_range, pixels | std::views::filter([&](cv::Point p) {
                                               return map(p) == candidate.offset;
                                             }));
    if (users.empty()) continue;
    const cv::Rect spread = cv::boundingRect(users) - cv::Point(kMaxSpread, kMaxSpread) +
                            cv::Size(2 * kMaxSpread, 2 * kMaxSpread);
    labeler.Expand(candidate.offset, select_pixels(spread | candidate.region));
    co_yield {};
  }
}

tensor::Iterations RefineOffsets(const OffsetLevel& level, OffsetMap& map) {
  const OffsetMap coarse = std::exchange(map, OffsetMap::zeros(level.features.size()));
  std::map<std::pair<int, int>, std::vector<cv::Point>> regions;
  for (const cv::Point p : level.ListHolePixels()) {
    const cv::Point offset = 2 * coarse(p.y / 2, p.x / 2);
    if (!level.IsSource(p + offset)) continue;
    map(p) = offset;
    regions[{offset.y, offset.x}].push_back(p);
  }
  Labeler labeler(level, map);
  std::vector<std::pair<cv::Point, std::vector<cv::Point>>> boundaries;
  for (const auto& [offset, region] : regions) {
    std::vector<cv::Point> boundary = labeler.AdjustOffset(region);
    boundaries.emplace_back(map(region[region.size() / 2]), std::move(boundary));
    co_yield {};
  }
  for (const auto& [offset, boundary] : boundaries) {
    labeler.Expand(offset, labeler.FindNeighborhood(boundary));
    co_yield {};
  }
}

}  // namespace recon::inpainting
