#include "server/pipeline/degradation_estimator.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "server/pipeline/transparency.h"
#include "server/tensor/iterations.h"

namespace recon::pipeline {
namespace {

using Kind = estimation::ParametricBlur::Kind;

// Intensities are on the 0..1 scale of the value range. The values without a derivation are
// empirical. tests/quality guards their combined effect on PSNR for whole 8-bit images.
struct EstimatorConstants {
  // In pixels. A smaller region is expanded to this side for the estimates.
  static constexpr int64_t kMinRegionSide = 256;
  // A pixel with an intensity outside this interval is excluded from the estimates.
  static constexpr int kMinInlier = -1;
  static constexpr int kMaxInlier = 2;

  // The bounds of the estimated noise standard deviation.
  static constexpr double kMinNoiseStd = 0.005;
  static constexpr double kMaxNoiseStd = 1.0;
  // The standard deviation of the 8-bit rounding error.
  static constexpr double kRoundingNoiseStd = 0.0012;
  // If the independent noise is below this, any noise must be correlated across channels, as it is
  // after demosaicing or lossy compression.
  static constexpr double kMinIndependentNoise = 0.003;
  // The maximum ratio of the brightness noise to that which independent noise would cause.
  static constexpr double kMaxWhiteBrightnessRatio = 1.5;
  // The noise standard deviation per pixel of an estimated motion length or defocus diameter.
  static constexpr double kModelErrorPerPixel = 0.0007;

  // The mean quantization step of a JPEG of quality 80.
  static constexpr double kJpegStepAtQuality80 = 23 / 255.0;
  // Above quality 80, the blur estimate uses a geometric mean of the file's step, with this weight,
  // and kJpegStepAtQuality80.
  static constexpr double kJpegStepWeight = 0.25;
  // The ratio of the quantization step to the standard deviation of the compression noise.
  static constexpr int kJpegStepPerNoiseStd = 8;

  // An estimated blur is rounded to multiples of these, in pixels and in degrees.
  static constexpr double kSizePrecision = 0.01;
  static constexpr double kAnglePrecision = 0.1;
};

Rect ExpandSmallRegion(const Rect& region, const Rect& bounds) {
  const int64_t margin =
      std::max<int64_t>(EstimatorConstants::kMinRegionSide - std::min(region.height, region.width),
                        0) /
      2;
  return region.ExpandBy(margin).IntersectWith(bounds);
}

double RoundToMultiple(double value, double unit) { return std::round(value / unit) / (1 / unit); }

estimation::ParametricBlur RoundParameters(const estimation::ParametricBlur& blur) {
  return {blur.kind, RoundToMultiple(blur.size, EstimatorConstants::kSizePrecision),
          RoundToMultiple(blur.degrees, EstimatorConstants::kAnglePrecision)};
}

}  // namespace

DegradationEstimator::DegradationEstimator(const Image& input_image, const Rect& region,
                                           const ValueRange& range, bool is_blurred,
                                           const std::stop_token& stop_token)
    : jpeg_step_(input_image.jpeg_step()) {
  const VisibleColors colors =
      ReadVisibleColors(input_image, ExpandSmallRegion(region, input_image.bounds()));
  values_ = range.Normalize(colors.values);
  usable_ = colors.visible;
  if (input_image.sample_type() != SampleType::kUint8) {
    const auto [low, high] = at::aminmax(values_);
    if (low.item<double>() < EstimatorConstants::kMinInlier ||
        high.item<double>() > EstimatorConstants::kMaxInlier) {
      const at::Tensor is_inlier = ((values_ >= EstimatorConstants::kMinInlier) &
                                    (values_ <= EstimatorConstants::kMaxInlier))
                                       .all(0, /*keepdim=*/true);
      usable_ = usable_.defined() ? usable_ & is_inlier : is_inlier;
      values_.clamp_(EstimatorConstants::kMinInlier, EstimatorConstants::kMaxInlier);
    }
  }
  tensor::ThrowIfStopRequested(stop_token);
  noise_ = estimation::EstimateNoise(values_, usable_);
  if (!is_blurred) return;
  tensor::ThrowIfStopRequested(stop_token);
  grey_ = values_.mean(0, /*keepdim=*/true);
  brightness_noise_ =
      values_.size(0) == 1 ? noise_.white_std : estimation::EstimateBrightnessNoise(grey_, usable_);
  tensor::ThrowIfStopRequested(stop_token);
}

bool DegradationEstimator::CanEstimateBlur() const {
  return std::min(values_.size(1), values_.size(2)) >= estimation::kMinSideForBlurEstimate;
}

estimation::GreyImage DegradationEstimator::MakeGreyImage() const {
  const double noise = noise_.white_std < EstimatorConstants::kMinIndependentNoise
                           ? brightness_noise_.value_or(0)
                           : noise_.white_std / std::sqrt(values_.size(0));
  // Above quality 80, JPEG retains low-frequency noise and removes the high-frequency noise that
  // the estimate uses. The retained noise would be mistaken for detail, and the blur
  // underestimated.
  const double interpolated_step =
      std::pow(jpeg_step_, EstimatorConstants::kJpegStepWeight) *
      std::pow(EstimatorConstants::kJpegStepAtQuality80, 1 - EstimatorConstants::kJpegStepWeight);
  const double compression_noise_std =
      std::max(jpeg_step_, interpolated_step) / EstimatorConstants::kJpegStepPerNoiseStd;
  return {grey_, std::max(noise, EstimatorConstants::kRoundingNoiseStd / 2), compression_noise_std,
          usable_.defined() ? usable_.to(at::kFloat) : usable_};
}

solvers::NoiseModel DegradationEstimator::ChooseNoiseModel() const {
  // Blurred texture resembles grain, but has no fine detail, so there only the finest noise counts.
  const bool is_white =
      noise_.is_white ||
      (brightness_noise_ && noise_.white_std >= EstimatorConstants::kMinIndependentNoise &&
       std::sqrt(values_.size(0)) * *brightness_noise_ <
           EstimatorConstants::kMaxWhiteBrightnessRatio * noise_.white_std);
  return is_white ? solvers::NoiseModel::kWhite : solvers::NoiseModel::kCamera;
}

double DegradationEstimator::GetNoiseStd(solvers::NoiseModel noise_model) const {
  return std::clamp(noise_model == solvers::NoiseModel::kWhite ? noise_.white_std : noise_.level,
                    EstimatorConstants::kMinNoiseStd, EstimatorConstants::kMaxNoiseStd);
}

absl::StatusOr<estimation::BlurChoice> DegradationEstimator::EstimateBlur(
    const std::stop_token& stop_token) const {
  if (!CanEstimateBlur()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("degradation.blur: is empty, and blur estimation requires at least %d "
                        "pixels per side, but the input is %dx%d; specify the blur",
                        estimation::kMinSideForBlurEstimate, values_.size(2), values_.size(1)));
  }
  estimation::BlurChoice choice = estimation::ChooseBlur(MakeGreyImage(), stop_token);
  if (auto* blur = std::get_if<estimation::ParametricBlur>(&choice)) *blur = RoundParameters(*blur);
  return choice;
}

std::optional<BlurDegradation> DegradationEstimator::SuggestBlur(
    const BlurDegradation& given) const {
  if (!CanEstimateBlur()) return std::nullopt;
  if (const auto* kernel = std::get_if<at::Tensor>(&given.source)) {
    if (!estimation::FitsBetterRotated(MakeGreyImage(), *kernel)) return std::nullopt;
    return BlurDegradation{kernel->flip({0, 1})};
  }
  return estimation::CorrectBlur(MakeGreyImage(),
                                 std::get<estimation::ParametricBlur>(given.source))
      .transform([](const auto& blur) { return BlurDegradation{RoundParameters(blur)}; });
}

double DegradationEstimator::EstimateGamma(const BlurDegradation& blur) const {
  if (!CanEstimateBlur()) return 1;
  const auto* parametric = std::get_if<estimation::ParametricBlur>(&blur.source);
  return estimation::EstimateGamma(MakeGreyImage(), parametric != nullptr
                                                        ? estimation::MakeKernel(*parametric)
                                                        : std::get<at::Tensor>(blur.source));
}

double ComputeModelErrorNoise(const estimation::ParametricBlur& estimated) {
  if (estimated.kind == Kind::kGaussian) return 0;
  return EstimatorConstants::kModelErrorPerPixel *
         (estimated.kind == Kind::kDefocus ? 2 * estimated.size : estimated.size);
}

}  // namespace recon::pipeline
