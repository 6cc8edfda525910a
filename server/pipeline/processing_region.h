// The part of the input image that a job processes, and how its result is pasted back. It makes the
// run time for a hole or a region independent of the image size.
#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/image/image.h"
#include "server/inpainting/hole_partition.h"
#include "server/pipeline/degradation.h"

namespace recon::pipeline {

// Immutable and thread-safe.
class ProcessingRegion {
 public:
  struct Options {
    std::optional<Rect> region;   // Pixels outside it do not change.
    bool only_holes = false;      // If true, known pixels do not change either.
    bool may_lack_holes = false;  // Whether `region` may contain no missing pixel.
    bool crops = true;            // False if the prior requires the whole image.
  };

  static absl::StatusOr<ProcessingRegion> Choose(const Rect& image_bounds,
                                                 const DegradationModel& model, Options options);

  // The processed rectangle, in input image coordinates. It is empty if no pixel can change.
  const Rect& rect() const { return rect_; }
  // The part of the result that may change.
  const Rect& target() const { return target_; }
  // Set by SplitByHoles, in the coordinates of rect().
  const std::optional<inpainting::HoleGroup>& holes() const { return holes_; }

  // Returns one region for each group of holes. Requires `only_holes`, and the same `missing`.
  std::vector<ProcessingRegion> SplitByHoles(const at::Tensor& missing) const;
  // Returns regions of at most about two megapixels, which overlap by the reach of `model`.
  std::vector<ProcessingRegion> SplitBySize(const DegradationModel& model) const;
  // Returns the change to `background`, which has the result's size. `restored` is the [C, H, W]
  // result for rect().
  Patch MakePatch(const Image& background, const at::Tensor& restored) const;

 private:
  ProcessingRegion() = default;

  Rect rect_;
  Rect target_;        // In result coordinates.
  Rect source_;        // `target_` in the coordinates of MakePatch's `restored`.
  at::Tensor weight_;  // Of the restored pixels, over `target_`. Undefined: 1.
  at::Tensor mask_;    // The pixels of `target_` that change. Undefined: all.
  std::optional<inpainting::HoleGroup> holes_;
};

}  // namespace recon::pipeline
