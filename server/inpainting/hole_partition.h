// Partitions a mask's holes into groups that are filled independently, so that the time and the
// memory depend on the holes and not on the image size. Nearby holes of the same scale share a
// crop, and a long scratch is covered by many small crops.
#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "common/rect.h"

namespace recon::inpainting {

// Some of the missing pixels.
struct Hole {
  // Returns a bool [1, H, W] of `rect` that is true at these pixels.
  at::Tensor MakeMask(const Rect& rect) const;

  Rect bounds;
  at::Tensor mask;  // bool [1, H, W] of `bounds`.
};

struct HoleGroup {
  HoleGroup TranslateBy(int64_t down, int64_t right) const;

  Rect crop;                     // The pixels that the fill reads.
  int64_t scale = 1;             // As in FindCoarsestScale.
  Hole pixels;                   // All that the group fills.
  std::vector<Hole> wide_holes;  // The connected parts of `pixels`, if `scale` is above 1.
};

// `missing` is a bool [1, H, W] that contains both values. The masks are on the CPU.
std::vector<HoleGroup> PartitionHoles(const at::Tensor& missing);

}  // namespace recon::inpainting
