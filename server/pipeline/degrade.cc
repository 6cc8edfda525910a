#include "server/pipeline/degrade.h"

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "server/pipeline/degradation.h"
#include "server/pipeline/transparency.h"
#include "server/pipeline/value_range.h"
#include "server/solvers/noise.h"
#include "server/tensor/pixels.h"

namespace recon::pipeline {
namespace {

absl::Status AppendPage(const DegradeRequest& request, Image page, DegradeResult& result) {
  ASSIGN_OR_RETURN(const DegradationModel model, BuildDegradationModel(request.degradation, page));
  const ValueRange range = ChooseValueRange(page, {});
  RETURN_IF_ERROR(CheckNoise(request.noise_std, range));
  RETURN_IF_ERROR(
      AddErrorContext("image", CheckFormatHoldsRange(page, range, request.output_format)));
  if (std::holds_alternative<NoiseOnly>(request.degradation) && request.noise_std == 0) {
    result.pages.push_back(std::move(page));
    return absl::OkStatus();
  }
  const Rect bounds = page.bounds();
  const Rect whole_blocks =
      Rect{0, 0, bounds.height / model.factor, bounds.width / model.factor}.ScaleBy(model.factor);
  if (std::holds_alternative<Unmeasured>(request.degradation)) {
    return absl::InvalidArgumentError("degradation: is unmeasured, which produces no output image");
  }
  if (whole_blocks.area() == 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("degradation: downscaling the %dx%d image by %d produces an empty image",
                        bounds.width, bounds.height, model.factor));
  }
  const at::Tensor y = model.make_operator({bounds, operators::BoundaryMode::kMirrored, at::kCPU})
                           ->Apply(ReadVisibleColors(page, whole_blocks, model.missing).values);
  const solvers::NoiseGenerator noise(request.seed, result.pages.size());
  y.add_(noise.Normal(0, solvers::NoiseGenerator::Purpose::kMeasurement, y), request.noise_std);
  if (model.missing.defined()) {
    y.masked_fill_(model.missing, 0);
    if (!IsTransparencyMask(request.degradation)) page = MakeOpaque(page, bounds, model.missing);
    result.mask = Image(tensor::ToPixels(model.missing));
  }
  result.pages.push_back(page.CropTo(whole_blocks)
                             .ResizeTo(y.size(1), y.size(2))
                             .Paste(std::array{Patch{.pixels = tensor::ToPixels(y)}}));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DegradeResult> Degrade(const DegradeRequest& request) {
  if (IsUnknownBlur(request.degradation)) {
    return absl::InvalidArgumentError(
        "degradation.blur: is empty; gaussian_std, motion, defocus_radius, kernel or kernel_file "
        "is required");
  }
  const bool is_mask = std::holds_alternative<MaskDegradation>(request.degradation);
  RETURN_IF_ERROR(
      AddErrorContext("image", CheckPages(request.pages, request.output_format, is_mask)));
  DegradeResult result;
  for (const Image& page : request.pages) RETURN_IF_ERROR(AppendPage(request, page, result));
  return result;
}

}  // namespace recon::pipeline
