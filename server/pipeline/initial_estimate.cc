#include "server/pipeline/initial_estimate.h"

#include <utility>

#include "server/inpainting/extrapolation.h"
#include "server/inpainting/offset_fill.h"
#include "server/inpainting/patch_matching.h"
#include "server/operators/mask.h"
#include "server/pipeline/linear_light.h"
#include "server/tensor/image_ops.h"

namespace recon::pipeline {

void PrepareInitialEstimate(Pass& pass, const std::stop_token& stop_token) {
  tensor::ThrowIfStopRequested(stop_token);
  const operators::Operator& op = *pass.problem().op;
  const at::Tensor y = pass.problem().y;
  if (pass.kernel.defined()) {
    const double sigma = pass.problem().sigma;
    const at::Tensor extended = pass.visible.defined() ? operators::ExtendMeasurement(
                                                             op, y, pass.visible, sigma, stop_token)
                                                       : y;
    const at::Tensor linearized =
        LinearizeMeasurement(pass.kernel, extended, pass.gamma, sigma, stop_token);
    if (linearized.is_same(y)) return;
    pass.solver->ReplaceMeasurement(linearized);
    pass.initial_estimate = op.ComputeInitialEstimate(linearized);
  } else if (pass.initializer == Pass::Initializer::kExtrapolation) {
    pass.initial_estimate =
        inpainting::RefineByPatchMatching(inpainting::Extrapolate(y, op.known_mask(), stop_token),
                                          op.known_mask())
            .clone();
    at::Tensor unused_seam_mask;
    tensor::RunToCompletion(inpainting::FillByOffsets({.image = pass.initial_estimate,
                                                       .known_mask = op.known_mask(),
                                                       .crop = tensor::GetBounds(y),
                                                       .hole_mask = op.known_mask() == 0,
                                                       .is_narrow = true},
                                                      unused_seam_mask),
                            stop_token);
  } else if (pass.initializer == Pass::Initializer::kOperator && op.is_mask()) {
    pass.initial_estimate = operators::FillSmoothly(y, op.known_mask(), stop_token);
  }
}

tensor::Iterations StartSolver(at::Tensor output_image, Pass& pass) {
  if (pass.initializer == Pass::Initializer::kOffsetFill) {
    const Rect& source = pass.source_crop;
    at::Tensor seam_mask;
    co_yield std::ranges::elements_of(
        inpainting::FillByOffsets({.image = tensor::Crop(output_image, source),
                                   .known_mask = pass.source_mask,
                                   .crop = pass.crop.TranslateBy(-source.y, -source.x),
                                   .hole_mask = ~pass.frozen},
                                  seam_mask));
    pass.frozen = ~seam_mask;
  }
  at::Tensor estimate = std::exchange(pass.initial_estimate, {});
  if (!estimate.defined())
    estimate = tensor::DownsampleArea(tensor::Crop(output_image, pass.crop), pass.scale);
  pass.solver->Start(estimate);
}

}  // namespace recon::pipeline
