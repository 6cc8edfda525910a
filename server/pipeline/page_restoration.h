// One page of a restoration: from its pixels to a plan, and from the plan's result to pixels.
#pragma once

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/model/prior.h"
#include "server/pipeline/plan.h"
#include "server/pipeline/processing_region.h"
#include "server/pipeline/request.h"
#include "server/pipeline/ringing.h"
#include "server/pipeline/texture_recovery.h"
#include "server/pipeline/value_range.h"

namespace recon::pipeline {

// Receives a number of additional pixels that the job will hold, before memory is allocated for
// them.
using ReserveFunction = absl::FunctionRef<absl::Status(int64_t)>;

// Immutable and thread-safe.
class PageRestoration {
 public:
  // Validates `request` for `page`, estimates what it omits, and appends its plans to `plans`.
  static absl::StatusOr<PageRestoration> Prepare(const RestoreRequest& request, const Image& page,
                                                 const model::Prior& prior, ReserveFunction reserve,
                                                 PlanConcatenator& plans,
                                                 const std::stop_token& stop_token);

  const PageReport& report() const { return report_; }
  Rect output_bounds() const { return background_.bounds(); }
  const ValueRange& value_range() const { return value_range_; }

  // Returns the whole output page, given the joined plan's output image on the CPU.
  Image ComposeOutput(const at::Tensor& output_image) const;

 private:
  // A part of the page that has its own plan.
  struct Part {
    ProcessingRegion region;
    OutputSlice slice;
    // The excess of the input region's values over `value_range_`. It bypasses the solver. May be
    // undefined.
    at::Tensor outlier_excess;
    std::optional<RingingLimiter> ringing_limiter;      // For upscaling.
    std::optional<TextureRecoverer> texture_recoverer;  // For the removal of camera noise.
  };

  PageRestoration(PageReport report, Image background, ValueRange value_range)
      : report_(std::move(report)), background_(std::move(background)), value_range_(value_range) {}

  // Reads `part.region` of `page`, sets the part's other fields but `slice`, and returns its job.
  JobRequest ReadPart(const Image& page, const DegradationModel& model, const model::Prior& prior,
                      Part& part) const;
  Patch MakePatch(const Part& part, const at::Tensor& output_image) const;

  PageReport report_;
  Image background_;  // The output outside the parts, and its final alpha.
  ValueRange value_range_;
  double input_weight_ = 0;  // The weight of `background_` in the parts.
  std::vector<Part> parts_;  // None if the page is unchanged.
};

}  // namespace recon::pipeline
