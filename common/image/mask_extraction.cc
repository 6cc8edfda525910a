// Finds the painted pixels of a mask image. A stroke may have any colour, label or opacity. It may
// also have a soft edge or JPEG ringing, which count only from half of the stroke's own level.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <span>

#include "common/image/image_impl.h"

namespace recon {
namespace {

// Levels are on 0..255, from the background to the brightest stroke.
struct StrokeThresholds {
  // A mask with soft edges may have noise up to these levels.
  static constexpr int kLosslessNoiseLevel = 15;
  static constexpr int kJpegNoiseLevel = 24;
  // JPEG ringing reaches this many pixels from an edge: a block of subsampled chroma.
  static constexpr int64_t kRingingRadius = 16;
  // An integer mask whose values are at most this holds labels.
  static constexpr double kMaxLabel = 32;
  // Of the differences between neighbours, a mask with hard edges has at most this fraction in
  // gradients and noise. They occur there only where strokes meet.
  static constexpr double kMaxSoftFraction = 0.02;
  // A photo has local extrema in its mid-tones at more than this fraction of its pixels.
  static constexpr double kMaxTextureFraction = 0.1;
};

std::vector<uint8_t> ReadBytes(const VImage& image) {
  std::vector<uint8_t> bytes;
  WriteTo(bytes, image.cast(VIPS_FORMAT_UCHAR));
  return bytes;
}

double ComputeTrueFraction(const VImage& condition) { return condition.avg() / 255; }

// Maps `min_level` to 0 and `max_level` to 255.
VImage Rescale(const VImage& level, double min_level, double max_level) {
  if (level.format() == VIPS_FORMAT_UCHAR && min_level == 0 && max_level == 255) return level;
  // Rounding up separates the smallest label from the background.
  return ((level - min_level) * (255 / (max_level - min_level)) - 1e-4).ceil();
}

class LevelMap {
 public:
  // `level` must not be constant.
  LevelMap(const VImage& level, double min_level, double max_level)
      : height_(level.height()),
        width_(level.width()),
        levels_(ReadBytes(Rescale(level, min_level, max_level))) {
    RemoveBackground();
    for (int64_t y = 0; y < height_; ++y) {
      const auto row = std::span(levels_).subspan(y * width_, width_);
      if (std::accumulate(row.begin(), row.end(), 0) > 0) painted_rows_.push_back(y);
    }
  }

  struct EdgeStatistics {
    int64_t difference_count = 0;
    int64_t soft_count = 0;
    int64_t texture_count = 0;
  };

  EdgeStatistics ComputeEdgeStatistics() const {
    EdgeStatistics statistics;
    const auto add_triple = [&](int before, int level, int after) {
      if (level == before) return;
      ++statistics.difference_count;
      if (level == after) return;
      const bool is_extremum = (level > before) == (level > after);
      const bool is_faint = level > 0 && level <= StrokeThresholds::kLosslessNoiseLevel;
      statistics.soft_count += !is_extremum || is_faint ? 1 : 0;
      statistics.texture_count += is_extremum && level > 40 && level < 215 ? 1 : 0;
    };
    for (const int64_t y : painted_rows_) {
      for (int64_t x = 0; x < width_; ++x) {
        add_triple(GetLevel(y, x - 1), GetLevel(y, x), GetLevel(y, x + 1));
        add_triple(GetLevel(y - 1, x), GetLevel(y, x), GetLevel(y + 1, x));
      }
    }
    return statistics;
  }

  int64_t pixel_count() const { return height_ * width_; }

  std::vector<uint8_t> ApplyThreshold(int threshold) const {
    std::vector<uint8_t> painted(levels_.size());
    std::ranges::transform(levels_, painted.begin(), [=](int level) { return level > threshold; });
    return painted;
  }

  // Marks the pixels above half scale, and flood-fills each darker stroke down to half of its
  // level.
  std::vector<uint8_t> FindSoftStrokes(int noise_level) const {
    std::vector<uint8_t> painted = ApplyThreshold(127);
    std::vector<bool> is_flooded(levels_.size());
    // The darkest first, so that no pixel is flooded twice.
    for (std::vector<int32_t>& stack : FindSeeds(noise_level)) {
      const int threshold = stack.empty() ? 0 : levels_[stack[0]] / 2;
      while (!stack.empty()) {
        const auto [y, x] = std::div(int64_t{stack.back()}, width_);
        stack.pop_back();
        ForEachNeighbor(y, x, [&](int64_t index) {
          if (is_flooded[index] || levels_[index] <= threshold) return;
          is_flooded[index] = true;
          painted[index] = 1;
          stack.push_back(static_cast<int32_t>(index));
        });
      }
    }
    return painted;
  }

 private:
  // The border is replicated.
  int GetLevel(int64_t y, int64_t x) const {
    return levels_[std::clamp<int64_t>(y, 0, height_ - 1) * width_ +
                   std::clamp<int64_t>(x, 0, width_ - 1)];
  }

  // Calls `function` with the index of each pixel in the 3x3 block around (y, x).
  template <class Function>
  void ForEachNeighbor(int64_t y, int64_t x, const Function& function) const {
    const Rect block = Rect{y, x, 1, 1}.ExpandBy(1).IntersectWith({0, 0, height_, width_});
    for (int64_t row = block.y; row < block.y + block.height; ++row) {
      for (int64_t column = block.x; column < block.x + block.width; ++column) {
        function(row * width_ + column);
      }
    }
  }

  // Subtracts the background level. It is the first percentile, so that dark outliers are ignored.
  void RemoveBackground() {
    std::array<int64_t, 256> counts{};
    for (const uint8_t level : levels_) ++counts[level];
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
    const auto background = std::ranges::upper_bound(counts, pixel_count() / 100) - counts.begin();
    if (background == 0 || background > 127) return;
    for (uint8_t& level : levels_) {
      level = CeilDiv(std::max<int64_t>(level - background, 0) * 255, 255 - background);
    }
  }

  // Returns, by level, the indices of pixels that show a stroke's own level: those in a constant
  // area, and those with nothing brighter nearby.
  std::array<std::vector<int32_t>, 256> FindSeeds(int noise_level) const {
    constexpr int64_t kCell = StrokeThresholds::kRingingRadius;
    // Cell (row + 1, column + 1) covers the pixels from (row, column) * kCell.
    const int64_t columns = CeilDiv(width_, kCell) + 2;
    std::vector<uint8_t> maxima((CeilDiv(height_, kCell) + 2) * columns);
    for (const int64_t y : painted_rows_) {
      for (int64_t x = 0; x < width_; ++x) {
        uint8_t& maximum = maxima[(y / kCell + 1) * columns + x / kCell + 1];
        maximum = std::max(maximum, levels_[y * width_ + x]);
      }
    }
    std::array<std::vector<int32_t>, 256> seeds;
    for (int64_t index = 0; index < pixel_count(); ++index) {
      const int level = levels_[index];
      // ApplyThreshold(127) covers brighter strokes.
      if (level <= noise_level || level > 191) continue;
      const auto [y, x] = std::div(index, width_);
      bool is_constant = true;
      ForEachNeighbor(y, x, [&](int64_t other) { is_constant &= levels_[other] == level; });
      bool is_maximum = true;
      for (int64_t cell = 0; cell < 9; ++cell) {
        is_maximum &= maxima[(y / kCell + cell / 3) * columns + x / kCell + cell % 3] <= level;
      }
      if (is_constant || is_maximum) seeds[level].push_back(static_cast<int32_t>(index));
    }
    return seeds;
  }

  int64_t height_;
  int64_t width_;
  std::vector<uint8_t> levels_;
  std::vector<int64_t> painted_rows_;  // The rows that have a non-background pixel.
};

// `lazy_level` has one channel, in the file's units, and is higher at painted pixels.
absl::StatusOr<std::vector<uint8_t>> FindStrokes(const VImage& lazy_level, bool is_jpeg) {
  const VImage level = lazy_level.copy_memory();
  const double min_level = level.min();
  const double max_level = level.max();
  if (min_level == max_level) return ReadBytes((level > 0) & 1);
  const LevelMap map(level, min_level, max_level);
  const bool is_fraction = vips_band_format_isint(level.format()) == 0 && max_level <= 1;
  if (!is_jpeg && !is_fraction && max_level <= StrokeThresholds::kMaxLabel) {
    return map.ApplyThreshold(0);
  }
  const auto [difference_count, soft_count, texture_count] = map.ComputeEdgeStatistics();
  const auto exceeds = [](int64_t count, double fraction, int64_t total) {
    return static_cast<double>(count) > fraction * static_cast<double>(total);
  };
  if (!is_jpeg && !exceeds(soft_count, StrokeThresholds::kMaxSoftFraction, difference_count)) {
    return map.ApplyThreshold(0);
  }
  if (exceeds(texture_count, StrokeThresholds::kMaxTextureFraction, 2 * map.pixel_count())) {
    return absl::InvalidArgumentError(
        "looks like a photo, so its painted pixels are ambiguous; paint what is missing on black, "
        "or on a transparent layer");
  }
  return map.FindSoftStrokes(is_jpeg ? StrokeThresholds::kJpegNoiseLevel
                                     : StrokeThresholds::kLosslessNoiseLevel);
}

}  // namespace

absl::StatusOr<std::vector<uint8_t>> Image::ExtractPaintedMask(bool is_inverted) const {
  const VImage& color = impl_->color;
  const VImage& alpha = impl_->alpha;
  const bool is_jpeg = impl_->jpeg_step > 0;
  const bool is_grey = color.bands() == 1;
  VImage level = is_grey ? color : color[0].maxpair(color[1]).maxpair(color[2]);

  if (has_alpha() && alpha.min() < alpha.max()) {
    const bool is_layer = ComputeTrueFraction(alpha > alpha.max() / 2) < 0.5;
    if (is_layer) return FindStrokes(alpha, is_jpeg);
    level = level * (alpha / alpha.max());
    if (level.max() > 0) return FindStrokes(level, is_jpeg);
    if (is_inverted) return ReadBytes((alpha > alpha.max() / 2) & 1);
    return absl::InvalidArgumentError(
        "is mostly black, and transparent elsewhere, so either could be what is missing; invert it "
        "(--invert-mask) to fill what is transparent, or paint what is missing in white");
  }
  if (has_alpha() && alpha.max() == 0) return std::vector<uint8_t>(bounds().area());

  // Strokes on white: their level is how far their darkest channel is below white.
  const VImage darkest = is_grey ? color : color[0].minpair(color[1]).minpair(color[2]);
  const double white = is_inverted ? level.max() : 0;
  if (!is_inverted || ComputeTrueFraction(darkest > 0.9 * white) <= 0.5) {
    return FindStrokes(level, is_jpeg);
  }
  absl::StatusOr<std::vector<uint8_t>> strokes = FindStrokes(white - darkest, is_jpeg);
  if (strokes.ok()) std::ranges::for_each(*strokes, [](uint8_t& value) { value ^= 1; });
  return strokes;
}

std::vector<uint8_t> Image::ExtractTransparentMask() const {
  return ReadBytes((ConvertSamples(impl_->alpha, VIPS_FORMAT_UCHAR) < 128) & 1);
}

}  // namespace recon
