// A restoration: RestoreRequest -> Plan -> Execution -> RestoreResult.
#pragma once

#include <stop_token>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/pipeline/page_restoration.h"

namespace recon::pipeline {

// Runs `request` to its end on the calling thread.
absl::StatusOr<RestoreResult> Restore(const RestoreRequest& request, const model::Prior& prior,
                                      const std::stop_token& stop_token = {});

// The parts of Restore before and after the Execution, for a caller that schedules that itself.
// Immutable and thread-safe. The methods may throw LibTorch's exceptions.
class Restoration {
 public:
  // Validates `request`, estimates what it omits, and plans all pages as one job. `reserve` may
  // return an error.
  static absl::StatusOr<std::pair<Plan, Restoration>> Prepare(const RestoreRequest& request,
                                                              const model::Prior& prior,
                                                              ReserveFunction reserve,
                                                              const std::stop_token& stop_token);

  // Of the first page.
  Rect output_bounds() const { return pages_.front().restoration.output_bounds(); }

  // In these, `step` is the number of finished steps, `output_image` is Execution::RenderImage on
  // the CPU, and `residual` is Execution::residual.

  // Returns the page of that step as an opaque image on 0..1, with no metadata and with sides of at
  // most `max_side`.
  Image RenderPreview(int64_t step, const at::Tensor& output_image, int64_t max_side) const;
  // Returns `residual` on the scale of Pixels, or 0 if nothing was measured.
  double ScaleResidual(int64_t step, double residual) const;
  RestoreResult Finish(int64_t step, const at::Tensor& output_image, double residual) const;

 private:
  struct Page {
    PageRestoration restoration;
    int64_t end_step = 0;  // The steps of this page and of those before it.
  };

  Restoration() = default;

  const Page& FindPage(int64_t step) const;

  bool is_measured_ = true;
  std::vector<Page> pages_;
};

}  // namespace recon::pipeline
