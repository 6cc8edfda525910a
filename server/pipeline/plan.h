// A job as a list of passes, planned from the request alone.
#pragma once

#include <ATen/ATen.h>

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/rect.h"
#include "server/inpainting/hole_partition.h"
#include "server/model/prior.h"
#include "server/operators/blur.h"
#include "server/solvers/solver.h"

namespace recon::pipeline {

// If the image has the prior's training size, x must have that size too.
inline operators::BoundaryMode ChooseBoundaryMode(model::PriorShape prior,
                                                  const Rect& image_bounds) {
  return prior.IsNative(image_bounds.height, image_bounds.width)
             ? operators::BoundaryMode::kMirrored
             : operators::BoundaryMode::kOpen;
}

// The prior takes a level of camera noise only as a hint, so a higher one would not remove more.
// A strength above 1 therefore treats the noise as white.
inline bool AssumesCameraNoise(const solvers::SolverOptions& options) {
  return options.noise_model == solvers::NoiseModel::kCamera && options.strength.value_or(1) <= 1;
}

// Images are [3, H, W] on -1..1, on the prior's device.
struct JobRequest {
  at::Tensor y;
  std::shared_ptr<const operators::Operator> op;
  double sigma = 0;   // As in solvers::Problem.
  at::Tensor kernel;  // The blur kernel, for LinearizeMeasurement. May be undefined.
  // For a blur: bool [1, H, W], false where y is interpolated, not measured. May be undefined.
  at::Tensor visible;
  // For guided fill: the only missing pixels to fill. Default: all of them.
  std::optional<inpainting::HoleGroup> holes;
  double aliasing = 0;  // As in model::DenoiseTask.
  solvers::SolverOptions solver;
  uint64_t seed = 0;
  std::optional<at::Device> noise_device;  // The device that generates noise. Default: that of y.
};

// The output image of one plan within that of concatenated plans, which is [3, 1, N].
struct OutputSlice {
  // Returns a view of the [3, H, W] image.
  at::Tensor Select(const at::Tensor& output_image) const;

  int64_t offset = 0;  // In pixels.
  Rect bounds;
};

// One run of a solver. It starts from the output image, and writes its result back.
struct Pass {
  enum class Initializer : std::uint8_t {
    kOutputImage,
    kOffsetFill,  // It replaces a coarser scale's fill. The solver changes only the seams.
    kOperator,
    kExtrapolation,
  };

  const solvers::Problem& problem() const { return solver->problem(); }

  OutputSlice slice;
  Rect crop;          // Of the slice.
  int64_t scale = 1;  // The solver works on the crop downsampled by this factor.
  std::unique_ptr<solvers::Solver> solver;
  Initializer initializer = Initializer::kOutputImage;
  at::Tensor initial_estimate;  // Once prepared, if it does not come from the output image.
  at::Tensor kernel;            // As in JobRequest.
  at::Tensor visible;           // As in JobRequest.
  double gamma = 1;             // As in LinearizeMeasurement.
  // For kOffsetFill: the part of the slice that it may copy, and the known mask of that part.
  Rect source_crop;
  at::Tensor source_mask;
  // [1, H, W] of the crop. If defined, the output image keeps its value where this is true.
  at::Tensor frozen;
  Rect size;             // Of the solver's x.
  double step_work = 0;  // In Evaluation's unit.
  // The steps of the plans that PlanConcatenator put before this pass's own.
  int64_t step_offset = 0;
};

struct Plan {
  at::Tensor output_image;  // The result so far.
  std::vector<Pass> passes;
  // The options of the main pass, with every default filled in.
  solvers::SolverOptions solver;
  // Whether snapshots hold the finished slices. Those are then rounded to 16 bits.
  bool saves_fragments = false;

  int64_t steps() const;
  double work() const;
};

// Returns the default method for a mask. `missing` is a bool [1, H, W] that contains both values.
solvers::SolverMethod ChooseInpaintingMethod(const at::Tensor& missing);

// Fast, so that a job's cost is known before expensive work starts.
absl::StatusOr<Plan> PlanJob(const JobRequest& request, model::PriorShape prior);

// Joins plans into one that runs them in order, each as it would run alone.
class PlanConcatenator {
 public:
  // Returns the slice of `plan` in the joined output image.
  OutputSlice Append(Plan plan);
  Plan Finish() &&;

  // Of the plans so far.
  int64_t step_count() const { return step_count_; }

 private:
  Plan joined_;
  std::vector<at::Tensor> output_images_;
  int64_t pixel_count_ = 0;
  int64_t step_count_ = 0;
};

}  // namespace recon::pipeline
