// Integer rounding helpers and pixel rectangles.
#pragma once

#include <algorithm>
#include <cstdint>

namespace recon {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// A rectangle of pixels.
struct Rect {
  int64_t y = 0;
  int64_t x = 0;
  int64_t height = 0;
  int64_t width = 0;

  constexpr int64_t area() const { return height * width; }
  constexpr Rect TranslateBy(int64_t down, int64_t right) const {
    return {y + down, x + right, height, width};
  }
  constexpr Rect ExpandBy(int64_t margin) const {
    return {y - margin, x - margin, height + 2 * margin, width + 2 * margin};
  }
  constexpr Rect ScaleBy(int64_t factor) const {
    return {y * factor, x * factor, height * factor, width * factor};
  }
  // The result has zero area if the rectangles do not overlap.
  constexpr Rect IntersectWith(const Rect& other) const {
    const int64_t top = std::max(y, other.y), left = std::max(x, other.x);
    return {top, left, std::max<int64_t>(std::min(y + height, other.y + other.height) - top, 0),
            std::max<int64_t>(std::min(x + width, other.x + other.width) - left, 0)};
  }
  // Returns the bounding box of both rectangles.
  constexpr Rect UniteWith(const Rect& other) const {
    const int64_t top = std::min(y, other.y), left = std::min(x, other.x);
    return {top, left, std::max(y + height, other.y + other.height) - top,
            std::max(x + width, other.x + other.width) - left};
  }
  friend bool operator==(const Rect&, const Rect&) = default;
};

}  // namespace recon
