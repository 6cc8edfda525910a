#include "server/pipeline/degradation.h"

#include <ranges>

#include "absl/functional/overload.h"
#include "absl/strings/str_format.h"
#include "common/limits.h"
#include "common/status.h"
#include "server/inpainting/damage_detection.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/identity.h"
#include "server/operators/mask.h"
#include "server/pipeline/transparency.h"
#include "server/pipeline/value_range.h"
#include "server/solvers/noise.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"

namespace recon::pipeline {
namespace {

using absl::InvalidArgumentError;
using absl::StrFormat;
using Part = DegradationModel::Part;

at::Tensor WrapMask(std::vector<uint8_t> bytes, const Rect& bounds) {
  return at::from_blob(bytes.data(), {1, bounds.height, bounds.width}, at::kBool).clone();
}

struct MaskContext {
  const Image& image;
  bool invert;
  const std::stop_token& stop_token;
};

// Each returns a bool [1, H, W] that is true at the source's pixels, before any inversion.

absl::StatusOr<at::Tensor> Rasterize(const Image& mask, const MaskContext& context) {
  const Rect actual = mask.bounds();
  const Rect expected = context.image.bounds();
  if (actual != expected) {
    const bool is_transposed = actual == Rect{0, 0, expected.width, expected.height};
    return InvalidArgumentError(
        StrFormat("degradation.mask.image: is %dx%d; it must have the image's size, %dx%d%s",
                  actual.width, actual.height, expected.width, expected.height,
                  is_transposed ? ", measured after applying its EXIF orientation" : ""));
  }
  ASSIGN_OR_RETURN(
      std::vector<uint8_t> painted,
      AddErrorContext("degradation.mask.image", mask.ExtractPaintedMask(context.invert)));
  return WrapMask(std::move(painted), expected);
}

absl::StatusOr<at::Tensor> Rasterize(const std::vector<Rect>& boxes, const MaskContext& context) {
  constexpr size_t kMaxBoxCount = 10'000;
  if (boxes.size() > kMaxBoxCount) {
    return InvalidArgumentError(
        StrFormat("degradation.mask.boxes: has %d boxes; at most %d is accepted", boxes.size(),
                  kMaxBoxCount));
  }
  const Rect bounds = context.image.bounds();
  at::Tensor missing = at::zeros({1, bounds.height, bounds.width}, at::kBool);
  for (const auto& [index, box] : std::views::enumerate(boxes)) {
    tensor::ThrowIfStopRequested(context.stop_token);
    RETURN_IF_ERROR(
        AddErrorContext(StrFormat("degradation.mask.boxes[%d]", index), CheckRect(box, bounds)));
    tensor::Crop(missing, box).fill_(true);
  }
  return missing;
}

absl::StatusOr<at::Tensor> Rasterize(const Rect& box, const MaskContext& context) {
  RETURN_IF_ERROR(AddErrorContext("degradation.mask.box", CheckRect(box, context.image.bounds())));
  return Rasterize(std::vector{box}, context);
}

absl::StatusOr<at::Tensor> Rasterize(MaskDegradation::DetectedDamage /*source*/,
                                     const MaskContext& context) {
  const Image& image = context.image;
  const ValueRange range = ChooseValueRange(image, {});
  return inpainting::DetectDamage(
      image.bounds(),
      [&](const Rect& tile) { return range.Normalize(ReadVisibleColors(image, tile).values); },
      context.stop_token);
}

absl::StatusOr<at::Tensor> Rasterize(const MaskDegradation::RandomPixels& random,
                                     const MaskContext& context) {
  if (!(random.fraction > 0 && random.fraction < 1)) {
    return InvalidArgumentError(StrFormat(
        "degradation.mask.random: fraction is %g; it must lie between 0 and 1", random.fraction));
  }
  const Rect bounds = context.image.bounds();
  return solvers::NoiseGenerator(random.seed)
             .Uniform(solvers::NoiseGenerator::Purpose::kMask, {1, bounds.height, bounds.width}) <
         random.fraction;
}

absl::StatusOr<at::Tensor> Rasterize(MaskDegradation::TransparentPixels /*source*/,
                                     const MaskContext& context) {
  const Image& image = context.image;
  if (!image.has_alpha()) {
    return InvalidArgumentError("degradation.mask.transparent: the image has no alpha channel");
  }
  if (context.invert && image.ExtractAlpha().FindExtremes().first <= 0) {
    return InvalidArgumentError(
        "degradation.mask.transparent: invert is true, which would expose the colours of pixels "
        "with alpha 0; pass the alpha channel as the mask and the image without its alpha channel");
  }
  return WrapMask(image.ExtractTransparentMask(), image.bounds());
}

absl::StatusOr<at::Tensor> BuildKernel(const estimation::ParametricBlur& blur) {
  switch (blur.kind) {
    case estimation::ParametricBlur::Kind::kGaussian:
      return AddErrorContext("degradation.blur.gaussian_std",
                             operators::MakeGaussianKernel(blur.size));
    case estimation::ParametricBlur::Kind::kDefocus:
      return AddErrorContext("degradation.blur.defocus_radius",
                             operators::MakeDefocusKernel(blur.size));
    case estimation::ParametricBlur::Kind::kMotion:
      return AddErrorContext("degradation.blur.motion",
                             operators::MakeMotionKernel(blur.size, blur.degrees));
  }
  std::unreachable();
}

absl::StatusOr<DegradationModel> BuildModel(NoiseOnly /*degradation*/, const Image& /*image*/) {
  return DegradationModel{[](const Part&) { return std::make_shared<operators::Identity>(); }};
}

absl::StatusOr<DegradationModel> BuildModel(Unmeasured /*degradation*/, const Image& image) {
  return BuildModel(NoiseOnly{}, image);
}

absl::StatusOr<DegradationModel> BuildModel(const MaskDegradation& mask, const Image& image,
                                            const std::stop_token& stop_token) {
  constexpr int64_t kMaxDilation = 1000;
  if (mask.dilation > kMaxDilation) {
    return InvalidArgumentError(StrFormat("degradation.mask.dilate: is %d; 0 to %d is accepted",
                                          mask.dilation, kMaxDilation));
  }
  const MaskContext context{image, mask.invert, stop_token};
  const auto rasterize = [&](const auto& source) { return Rasterize(source, context); };
  ASSIGN_OR_RETURN(at::Tensor missing, std::visit(rasterize, mask.source));
  if (mask.invert) missing.logical_not_();
  if (mask.dilation > 0) missing = tensor::DilateMask(missing, mask.dilation);
  const auto count = missing.count_nonzero().item<int64_t>();
  const bool may_be_empty = IsDetectedMask(mask);
  if ((count == 0 && !may_be_empty) || count == missing.numel()) {
    return InvalidArgumentError(StrFormat(
        "degradation.mask: marks %s pixel as missing; some must be missing (white) and some known "
        "(black)",
        count == 0 ? "no" : "every"));
  }
  const auto make_operator = [missing](const Part& part) {
    return operators::MakeMask(
        tensor::Crop(missing, part.rect).logical_not().to(part.device, at::kFloat));
  };
  return DegradationModel{.make_operator = make_operator, .missing = missing};
}

absl::StatusOr<DegradationModel> BuildModel(const BlurDegradation& blur, const Image& image) {
  if (std::holds_alternative<BlurDegradation::Unknown>(blur.source)) {
    return BuildModel(NoiseOnly{}, image);
  }
  const auto* parametric = std::get_if<estimation::ParametricBlur>(&blur.source);
  ASSIGN_OR_RETURN(const at::Tensor kernel, parametric != nullptr
                                                ? BuildKernel(*parametric)
                                                : std::get<at::Tensor>(blur.source));
  const auto make_operator = [kernel](const Part& part) {
    return operators::MakeBlur(kernel.to(part.device), {0, 0, part.rect.height, part.rect.width},
                               part.boundary_mode);
  };
  return DegradationModel{.make_operator = make_operator, .kernel = kernel};
}

absl::StatusOr<DegradationModel> BuildModel(const DownscaleDegradation& downscale,
                                            const Image& /*image*/) {
  if (downscale.factor < 2 || downscale.factor > kMaxFactor) {
    return InvalidArgumentError(StrFormat(
        "degradation.downscale.factor: is %d; 2 to %d is accepted", downscale.factor, kMaxFactor));
  }
  return DegradationModel{
      .make_operator =
          [=](const Part&) { return operators::MakeDownscale(downscale.factor, downscale.filter); },
      .factor = downscale.factor};
}

// Resampling can leave a float alpha slightly outside 0..1.
absl::Status CheckAlpha(const Image& image) {
  if (!image.has_alpha() || image.sample_type() != SampleType::kOther) return absl::OkStatus();
  const auto [low, high] = image.ExtractAlpha().FindExtremes();
  if (low >= -0.25 && high <= 1.25) return absl::OkStatus();
  return InvalidArgumentError(
      StrFormat("has an alpha channel with values from %g to %g; 0 to 1 is accepted", low, high));
}

}  // namespace

absl::StatusOr<DegradationModel> BuildDegradationModel(const Degradation& degradation,
                                                       const Image& image,
                                                       const std::stop_token& stop_token) {
  return std::visit(absl::Overload{[&](const MaskDegradation& mask) {
                                     return BuildModel(mask, image, stop_token);
                                   },
                                   [&](const auto& kind) { return BuildModel(kind, image); }},
                    degradation);
}

absl::Status CheckRect(const Rect& rect, const Rect& image_bounds) {
  if (rect.IntersectWith(image_bounds) == rect && rect.area() > 0) return absl::OkStatus();
  return InvalidArgumentError(
      StrFormat("is %dx%d at (%d, %d); it must be non-empty and lie inside the %dx%d image",
                rect.width, rect.height, rect.x, rect.y, image_bounds.width, image_bounds.height));
}

bool IsUnknownBlur(const Degradation& degradation) {
  const auto* blur = std::get_if<BlurDegradation>(&degradation);
  return blur != nullptr && std::holds_alternative<BlurDegradation::Unknown>(blur->source);
}

bool IsTransparencyMask(const Degradation& degradation) {
  const auto* mask = std::get_if<MaskDegradation>(&degradation);
  return mask != nullptr &&
         std::holds_alternative<MaskDegradation::TransparentPixels>(mask->source);
}

bool IsDetectedMask(const Degradation& degradation) {
  const auto* mask = std::get_if<MaskDegradation>(&degradation);
  return mask != nullptr && std::holds_alternative<MaskDegradation::DetectedDamage>(mask->source);
}

absl::Status CheckPages(std::span<const Image> pages, ImageFormat format, bool needs_one_size) {
  if (pages.empty()) return InvalidArgumentError("is not set; a file or a tensor is required");
  RETURN_IF_ERROR(CheckPageCount(pages.size(), format));
  const Rect first = pages[0].bounds();
  for (const Image& page : pages) {
    RETURN_IF_ERROR(CheckAlpha(page));
    if (!needs_one_size || page.bounds() == first) continue;
    return InvalidArgumentError(
        StrFormat("has pages of %dx%d and %dx%d; a mask or a region requires pages of equal size",
                  first.width, first.height, page.bounds().width, page.bounds().height));
  }
  return absl::OkStatus();
}

}  // namespace recon::pipeline
