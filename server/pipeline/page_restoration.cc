#include "server/pipeline/page_restoration.h"

#include <algorithm>
#include <numbers>

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "server/estimation/aliasing.h"
#include "server/inpainting/holes.h"
#include "server/operators/blur_kernels.h"
#include "server/pipeline/degradation_estimator.h"
#include "server/pipeline/transparency.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/pixels.h"

namespace recon::pipeline {
namespace {

using solvers::NoiseModel;

absl::Status CheckRange(std::string_view name, std::optional<double> value, double min_value,
                        double max_value) {
  if (!value || (*value >= min_value && *value <= max_value)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s: is %g; %g to %g is accepted", name, *value, min_value, max_value));
}

absl::Status CheckPipelineOptions(const RestoreRequest& request) {
  constexpr double kMaxStrength = 4;
  constexpr double kMaxGamma = 3;
  if (request.solver.strength && !std::holds_alternative<NoiseOnly>(request.degradation)) {
    return absl::InvalidArgumentError("solver.strength: applies only to denoising");
  }
  if (request.solver.gamma && !std::holds_alternative<BlurDegradation>(request.degradation)) {
    return absl::InvalidArgumentError("solver.gamma: applies only to deblurring");
  }
  RETURN_IF_ERROR(CheckRange("solver.strength", request.solver.strength, 0, kMaxStrength));
  RETURN_IF_ERROR(CheckRange("solver.gamma", request.solver.gamma, 1, kMaxGamma));
  if (request.solver.noise_model == NoiseModel::kCamera &&
      (std::holds_alternative<MaskDegradation>(request.degradation) ||
       std::holds_alternative<Unmeasured>(request.degradation))) {
    return absl::InvalidArgumentError(
        "solver.noise_model: is camera, which applies only to denoising, deblurring and upscaling");
  }
  return absl::OkStatus();
}

// In an image to upscale, the level of camera noise often measures texture. Only a compact prior,
// under ADMM, can distinguish them.
bool SupportsCameraNoise(const RestoreRequest& request, model::PriorShape prior) {
  const solvers::SolverMethod method = request.solver.method.value_or(solvers::AdmmOptions{});
  return !std::holds_alternative<DownscaleDegradation>(request.degradation) ||
         (prior.is_compact && std::holds_alternative<solvers::AdmmOptions>(method));
}

// Returns the noise, its model and the blurs of the page's report. A given value is never replaced.
absl::StatusOr<PageReport> EstimateDegradation(const RestoreRequest& request, const Image& page,
                                               const ValueRange& range, model::PriorShape prior,
                                               const std::stop_token& stop_token) {
  const Degradation& degradation = request.degradation;
  const bool is_blind = IsUnknownBlur(degradation);
  const bool has_noise = request.noise_std ||
                         std::holds_alternative<MaskDegradation>(degradation) ||
                         std::holds_alternative<Unmeasured>(degradation);
  PageReport report{.solver = request.solver, .noise_std = request.noise_std.value_or(0)};
  report.solver.noise_model = request.solver.noise_model.value_or(NoiseModel::kWhite);
  if (has_noise && !is_blind) return report;

  const auto* blur = std::get_if<BlurDegradation>(&degradation);
  const DegradationEstimator estimator(page, request.region.value_or(page.bounds()), range,
                                       /*is_blurred=*/blur != nullptr, stop_token);
  if (is_blind) {
    ASSIGN_OR_RETURN(report.blur_choice, estimator.EstimateBlur(stop_token));
  } else if (blur != nullptr) {
    report.suggested_blur = estimator.SuggestBlur(*blur);
  }
  if (blur != nullptr && !report.solver.gamma && !report.is_unchanged()) {
    report.solver.gamma = estimator.EstimateGamma(report.GetEstimatedBlur().value_or(*blur));
  }
  if (has_noise) return report;

  // The camera model allows for an inexact kernel.
  const NoiseModel default_model = report.estimated_kernel() != nullptr ? NoiseModel::kCamera
                                   : SupportsCameraNoise(request, prior)
                                       ? estimator.ChooseNoiseModel()
                                       : NoiseModel::kWhite;
  const NoiseModel noise_model = request.solver.noise_model.value_or(default_model);
  report.solver.noise_model = noise_model;
  double noise = estimator.GetNoiseStd(noise_model);
  if (const auto* parametric = report.estimated_parametric_blur()) {
    const double gain = noise_model == NoiseModel::kCamera ? solvers::kCameraNoiseGain : 1;
    noise = std::max(noise, ComputeModelErrorNoise(*parametric) / gain);
  }
  report.noise_std = range.span() * noise;
  return report;
}

// Returns the ratio of the solver's noise level to the reported one.
double ComputeNoiseGain(const solvers::SolverOptions& options, int64_t channel_count) {
  const double gain = std::max(options.strength.value_or(1), 1.0);
  if (options.noise_model == NoiseModel::kCamera) return gain * solvers::kCameraNoiseGain;
  // Grey has identical noise in all three channels, so it does not average out.
  return channel_count == 1 ? gain * std::numbers::sqrt3 : gain;
}

// Noise is relative to the sample type's full scale, whichever range the image uses.
absl::StatusOr<ValueRange> FitRangeToNoise(ValueRange range, const Image& page, double noise,
                                           bool is_given) {
  constexpr double kMaxRelativeNoise = 0.25;
  RETURN_IF_ERROR(CheckNoise(noise, range));
  if (range.is_nominal() || noise <= kMaxRelativeNoise * range.span()) return range;
  if (is_given && page.sample_type() == SampleType::kUint16 && range.black == 0) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "degradation.noise: is %g of 65535, or %.0f counts, but the maximum of the image's value "
        "range is %.0f; "
        "for %g of that range, pass %.3g",
        noise, noise * UINT16_MAX, range.white * UINT16_MAX, noise, noise * range.white));
  }
  const double margin = (noise / kMaxRelativeNoise - range.span()) / 2;
  return ValueRange{range.black - margin, range.white + margin};
}

// Returns `page` with the alpha of the result.
Image RestoreAlpha(const RestoreRequest& request, const Image& page, const at::Tensor& missing,
                   const ProcessingRegion& region) {
  if (!missing.defined()) return page;
  if (!IsTransparencyMask(request.degradation))
    return FillAlpha(page, missing, region.rect(), region.target());
  // Transparent pixels outside a region are not filled, so they must stay hidden.
  return request.region ? MakeOpaque(page, *request.region) : page.WithoutAlpha();
}

std::vector<ProcessingRegion> SplitRegion(const ProcessingRegion& region,
                                          const ProcessingRegion::Options& options,
                                          const DegradationModel& model,
                                          const solvers::SolverOptions& solver) {
  if (!options.crops) return {region};
  const solvers::SolverMethod method = solver.method.value_or(solvers::AdmmOptions{});
  if (options.only_holes && std::holds_alternative<solvers::GuidedFillOptions>(method)) {
    return region.SplitByHoles(model.missing);
  }
  // A sampler would draw different details on the two sides of a split.
  const bool is_local = std::holds_alternative<solvers::AdmmOptions>(method) &&
                        (!model.missing.defined() ||
                         inpainting::IsScattered(tensor::Crop(model.missing, region.rect())));
  return is_local ? region.SplitBySize(model) : std::vector{region};
}

// It includes the margin of a blur's unknown, and the padding of a transform.
int64_t CountSolverPixels(std::span<const ProcessingRegion> regions,
                          const DegradationModel& model) {
  constexpr int64_t kPaddingUnit = 16;
  const auto pad = [&](int64_t side, int64_t axis) {
    return RoundUp(side * model.factor + (model.kernel.defined() ? model.kernel.size(axis) - 1 : 0),
                   kPaddingUnit);
  };
  int64_t count = 0;
  for (const ProcessingRegion& region : regions) {
    count += pad(region.rect().height, 0) * pad(region.rect().width, 1);
  }
  return count;
}

}  // namespace

absl::StatusOr<PageRestoration> PageRestoration::Prepare(
    const RestoreRequest& request, const Image& page, const model::Prior& prior,
    ReserveFunction reserve, PlanConcatenator& plans, const std::stop_token& stop_token) {
  RETURN_IF_ERROR(CheckPipelineOptions(request));
  const Rect bounds = page.bounds();
  if (request.region)
    RETURN_IF_ERROR(AddErrorContext("region", CheckRect(*request.region, bounds)));
  ASSIGN_OR_RETURN(DegradationModel model,
                   BuildDegradationModel(request.degradation, page, stop_token));
  const Rect output_bounds = bounds.ScaleBy(model.factor);
  RETURN_IF_ERROR(
      AddErrorContext("the result", CheckImageSize(output_bounds.height, output_bounds.width)));

  const bool sharpens =
      std::holds_alternative<BlurDegradation>(request.degradation) || model.factor > 1;
  ValueRange range = ChooseValueRange(page, {.missing = model.missing, .sharpens = sharpens});
  RETURN_IF_ERROR(
      AddErrorContext("image", CheckFormatHoldsRange(page, range, request.output_format)));
  ASSIGN_OR_RETURN(PageReport report,
                   EstimateDegradation(request, page, range, prior.shape(), stop_token));
  ASSIGN_OR_RETURN(range,
                   FitRangeToNoise(range, page, report.noise_std, request.noise_std.has_value()));
  if (std::optional<BlurDegradation> blur = report.GetEstimatedBlur()) {
    if (auto* kernel = std::get_if<at::Tensor>(&blur->source)) {
      // It is normalized as one in a request is, so that sending it back gives identical pixels.
      ASSIGN_OR_RETURN(*kernel, operators::NormalizeKernel(*kernel));
    }
    ASSIGN_OR_RETURN(model, BuildDegradationModel(*blur, page));
  }

  const model::PriorShape shape = prior.shape();
  const ProcessingRegion::Options region_options{
      .region = request.region,
      .only_holes = model.missing.defined() && report.noise_std == 0,
      .may_lack_holes = IsDetectedMask(request.degradation),
      .crops = shape.any_size() && !shape.IsNative(bounds.height, bounds.width)};
  ASSIGN_OR_RETURN(const ProcessingRegion region,
                   ProcessingRegion::Choose(bounds, model, region_options));
  report.missing = model.missing;
  if (report.is_unchanged() || region.rect().area() == 0)
    return PageRestoration(report, page, range);
  if (model.missing.defined() && !report.solver.method) {
    report.solver.method = ChooseInpaintingMethod(tensor::Crop(model.missing, region.rect()));
  }
  std::vector<ProcessingRegion> regions = SplitRegion(region, region_options, model, report.solver);
  RETURN_IF_ERROR(
      reserve(CountSolverPixels(regions, model) +
              // Filling the alpha channel takes a third of the memory of the colours.
              (page.has_alpha() && model.missing.defined() ? region.rect().area() / 3 : 0)));

  PageRestoration restoration(report,
                              RestoreAlpha(request, page, model.missing, region)
                                  .ResizeTo(output_bounds.height, output_bounds.width),
                              range);
  estimation::Aliasing aliasing;
  if (model.factor > 1 && report.solver.noise_model == NoiseModel::kCamera) {
    const at::Tensor values = range.Normalize(ReadVisibleColors(page, region.rect()).values);
    aliasing = estimation::EstimateAliasing(values.clamp(0, 1));
  }
  constexpr double kMaxBicubicWeight = 0.5;
  restoration.input_weight_ =
      std::max(kMaxBicubicWeight * aliasing.confidence, 1 - report.solver.strength.value_or(1));

  for (ProcessingRegion& part_region : regions) {
    tensor::ThrowIfStopRequested(stop_token);
    Part& part = restoration.parts_.emplace_back(Part{std::move(part_region)});
    JobRequest job = restoration.ReadPart(page, model, prior, part);
    job.aliasing = aliasing.level;
    job.seed = request.seed;
    ASSIGN_OR_RETURN(Plan plan, PlanJob(job, shape));
    // Later parts use the defaults of the first, so that the reported options repeat the job.
    restoration.report_.solver = plan.solver;
    part.slice = plans.Append(std::move(plan));
  }
  return restoration;
}

JobRequest PageRestoration::ReadPart(const Image& page, const DegradationModel& model,
                                     const model::Prior& prior, Part& part) const {
  const Rect rect = part.region.rect();
  auto [values, visible] = ReadVisibleColors(page, rect, model.missing);
  values = value_range_.Normalize(values);
  const double noise = report_.noise_std / value_range_.span();
  if (page.sample_type() != SampleType::kUint8) {
    if (model.missing.defined()) values.masked_fill_(tensor::Crop(model.missing, rect), 0);
    const at::Tensor& excess = part.outlier_excess = ComputeOutlierExcess(values, noise);
    if (excess.defined()) values = at::where(excess != 0, values.clamp(0, 1), values);
  }
  if (model.factor > 1) part.ringing_limiter.emplace(values);
  if (model.factor == 1 && !model.kernel.defined() && AssumesCameraNoise(report_.solver)) {
    part.texture_recoverer.emplace(values);
  }

  JobRequest job{
      .y = values.to(prior.device()).mul_(2).sub_(1).expand({3, -1, -1}),
      .op = model.make_operator({rect, ChooseBoundaryMode(prior.shape(), rect), prior.device()}),
      .sigma = 2 * noise * ComputeNoiseGain(report_.solver, page.channels()),
      .holes = part.region.holes(),
      .solver = report_.solver};
  if (model.kernel.defined()) {
    job.kernel = model.kernel.to(prior.device());
    if (visible.defined()) job.visible = visible.to(prior.device());
  }
  return job;
}

Image PageRestoration::ComposeOutput(const at::Tensor& output_image) const {
  std::vector<Patch> patches;
  patches.reserve(parts_.size());
  for (const Part& part : parts_) patches.push_back(MakePatch(part, output_image));
  return background_.Paste(patches);
}

Patch PageRestoration::MakePatch(const Part& part, const at::Tensor& output_image) const {
  const auto& [region, slice, outlier_excess, ringing_limiter, texture_recoverer] = part;
  at::Tensor values = (slice.Select(output_image) + 1).div_(2);
  if (background_.channels() == 1) values = values.mean(0, /*keepdim=*/true);
  const int64_t factor = values.size(1) / region.rect().height;
  if (texture_recoverer) texture_recoverer->AddTexture(values);
  if (input_weight_ > 0) {
    const Rect rect = region.rect().ScaleBy(factor);
    at::Tensor input = value_range_.Normalize(tensor::ToTensor(background_.Read(rect)));
    if (outlier_excess.defined()) input = input.clamp(0, 1);
    values = values.lerp(input, input_weight_);
  }
  if (ringing_limiter) ringing_limiter->Clamp(values);
  if (outlier_excess.defined()) {
    // Bilinear, since bicubic would ring around an outlier by a multiple of the range.
    values += tensor::UpsampleBilinear(outlier_excess, factor, tensor::GetBounds(values));
  }
  return region.MakePatch(background_, value_range_.Denormalize(values));
}

}  // namespace recon::pipeline
