#include "server/rpc/requests.h"

#include <ranges>

#include "common/image/kernel_text.h"
#include "common/status.h"
#include "server/operators/blur_kernels.h"
#include "server/rpc/images.h"
#include "server/rpc/solver_options.h"

namespace recon::rpc {
namespace {

using absl::InvalidArgumentError;
using BlurKind = estimation::ParametricBlur::Kind;

Rect ParseBox(const v1::Box& box) { return {box.y(), box.x(), box.height(), box.width()}; }

absl::StatusOr<pipeline::Degradation> ParseMask(const v1::Mask& message) {
  pipeline::MaskDegradation mask{.invert = message.invert(), .dilation = message.dilate()};
  if (message.has_image()) {
    ASSIGN_OR_RETURN(mask.source,
                     AddErrorContext("degradation.mask.image", ReadImage(message.image())));
  } else if (message.has_box()) {
    mask.source = ParseBox(message.box());
  } else if (message.has_boxes()) {
    mask.source =
        std::vector(std::from_range, message.boxes().boxes() | std::views::transform(ParseBox));
  } else if (message.has_detect()) {
    mask.source = pipeline::MaskDegradation::DetectedDamage{};
  } else if (message.has_random()) {
    mask.source = pipeline::MaskDegradation::RandomPixels{message.random().fraction(),
                                                          message.random().seed()};
  } else if (message.has_transparent()) {
    mask.source = pipeline::MaskDegradation::TransparentPixels{};
  } else {
    return InvalidArgumentError(
        "degradation.mask: is empty; image, box, boxes, detect, random or transparent is required");
  }
  return mask;
}

absl::StatusOr<at::Tensor> ParseKernel(const v1::Image& image) {
  constexpr int64_t kMaxChannelCount = 4;
  ASSIGN_OR_RETURN(const Image kernel, ReadImage(image));
  const Rect bounds = kernel.bounds();
  RETURN_IF_ERROR(operators::CheckKernelSize(bounds.height, bounds.width));
  if (kernel.is_array() && (kernel.channels() > 1 || kernel.has_alpha()) &&
      bounds.height <= kMaxChannelCount) {
    return InvalidArgumentError(
        "is a 3-D array whose first or last axis could hold the channels; save it as (H, W)");
  }
  return operators::NormalizeKernel(tensor::ToTensor(kernel.Read(bounds, Alpha::kOnBlack)).mean(0));
}

absl::StatusOr<at::Tensor> ParseKernelFile(const std::string& file) {
  if (LooksLikeImage(file)) {
    v1::Image image;
    image.set_file(file);
    return ParseKernel(image);
  }
  ASSIGN_OR_RETURN(const Pixels table, ParseKernelText(file));
  return operators::NormalizeKernel(tensor::ToTensor(table)[0]);
}

absl::StatusOr<pipeline::Degradation> ParseBlur(const v1::Blur& message) {
  pipeline::BlurDegradation blur;
  if (message.has_gaussian_std()) {
    blur.source = estimation::ParametricBlur{BlurKind::kGaussian, message.gaussian_std()};
  } else if (message.has_defocus_radius()) {
    blur.source = estimation::ParametricBlur{BlurKind::kDefocus, message.defocus_radius()};
  } else if (message.has_motion()) {
    blur.source = estimation::ParametricBlur{BlurKind::kMotion, message.motion().length(),
                                             message.motion().angle()};
  } else if (message.has_kernel()) {
    ASSIGN_OR_RETURN(blur.source,
                     AddErrorContext("degradation.blur.kernel", ParseKernel(message.kernel())));
  } else if (message.has_kernel_file()) {
    ASSIGN_OR_RETURN(blur.source, AddErrorContext("degradation.blur.kernel_file",
                                                  ParseKernelFile(message.kernel_file())));
  }
  return blur;
}

absl::StatusOr<pipeline::Degradation> ParseDegradation(const v1::Degradation& message) {
  if (message.has_mask()) return ParseMask(message.mask());
  if (message.has_blur()) return ParseBlur(message.blur());
  if (message.has_downscale()) {
    return pipeline::DownscaleDegradation{message.downscale().factor(),
                                          message.downscale().area()
                                              ? operators::DownscaleFilter::kArea
                                              : operators::DownscaleFilter::kBicubic};
  }
  if (message.has_noise_only()) return pipeline::NoiseOnly{};
  if (message.has_unmeasured()) return pipeline::Unmeasured{};
  return InvalidArgumentError(
      "degradation: has no operator; mask, blur, downscale, noise_only or unmeasured is required");
}

}  // namespace

absl::StatusOr<pipeline::RestoreRequest> ParseRequest(const v1::ReconstructRequest& message,
                                                      uint64_t seed, ImageFormat output_format) {
  pipeline::RestoreRequest request{.seed = seed, .output_format = output_format};
  if (message.has_image() || !message.degradation().has_unmeasured()) {
    ASSIGN_OR_RETURN(request.pages, AddErrorContext("image", ReadPages(message.image())));
  }
  ASSIGN_OR_RETURN(request.degradation, ParseDegradation(message.degradation()));
  ASSIGN_OR_RETURN(request.solver, ParseSolverOptions(message.solver(), message.quality()));
  if (message.degradation().has_noise()) request.noise_std = message.degradation().noise();
  if (message.return_mask() && !message.degradation().has_mask()) {
    return InvalidArgumentError("return_mask: requires a mask as the degradation");
  }
  if (message.has_region()) request.region = ParseBox(message.region());
  return request;
}

absl::StatusOr<pipeline::DegradeRequest> ParseRequest(const v1::DegradeRequest& message,
                                                      uint64_t seed, ImageFormat output_format) {
  pipeline::DegradeRequest request{
      .noise_std = message.degradation().noise(), .seed = seed, .output_format = output_format};
  ASSIGN_OR_RETURN(request.pages, AddErrorContext("image", ReadPages(message.image())));
  ASSIGN_OR_RETURN(request.degradation, ParseDegradation(message.degradation()));
  return request;
}

}  // namespace recon::rpc
