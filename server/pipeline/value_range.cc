#include "server/pipeline/value_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_format.h"
#include "server/estimation/noise_estimate.h"
#include "server/tensor/pixels.h"

namespace recon::pipeline {
namespace {

struct RangeConstants {
  // The range is chosen from a regular subsample of about this many pixels.
  static constexpr double kSampleCount = 250'000;
  // The bulk of the values excludes this fraction at each end.
  static constexpr double kTailFraction = 0.005;
  // An outlier is further from the bulk than this multiple of the bulk's width.
  static constexpr double kOutlierDistance = 2;
  // Gaussian noise exceeds this many standard deviations once in 10^9 values.
  static constexpr double kNoiseDeviations = 6;
  static constexpr double kRoundingError = 1e-3;
  // Values that span less than this fraction of 0..white are stretched.
  static constexpr double kMinContrast = 0.125;
  // Sharpening raises a peak by about this multiple of its height above the bulk.
  static constexpr double kPeakGain = 2;
  // An integer format may clip this much overshoot, as from resampling, beyond the noise.
  static constexpr double kMaxClippedFraction = 0.1;
  static constexpr double kMinLevelCount = 24;  // Of a deep image in an 8-bit format.
};

constexpr double kUint16White = UINT16_MAX;

struct Subsample {
  at::Tensor values;  // [C, h, w], with 0 where `usable` is false.
  at::Tensor usable;  // bool [1, h, w]
};

Subsample ReadSubsample(const Image& image, const at::Tensor& missing) {
  const auto stride = static_cast<int64_t>(std::ceil(
      std::sqrt(static_cast<double>(image.bounds().area()) / RangeConstants::kSampleCount)));
  const at::Tensor values = tensor::ToTensor(image.ReadSubsampled(stride));
  at::Tensor usable = at::ones({1, values.size(1), values.size(2)}, at::kBool);
  if (missing.defined()) usable &= ~missing.slice(1, 0, {}, stride).slice(2, 0, {}, stride);
  if (image.has_alpha())
    usable &= tensor::ToTensor(image.ExtractAlpha().ReadSubsampled(stride)) > 0;
  return {values * usable, usable};
}

double EstimateNoiseBound(const Subsample& sample) {
  return RangeConstants::kNoiseDeviations *
         estimation::EstimateIndependentNoise(sample.values, sample.usable);
}

// Whether noise explains the values of `sample` that lie outside 0..1, by up to `excess`.
bool IsExcessNoise(const Subsample& sample, double excess) {
  constexpr int64_t kBlockSide = 4;
  const double bound = EstimateNoiseBound(sample);
  if (excess > bound) return false;
  // Noise averages out in a block, and a bright area does not.
  const at::Tensor blocks = at::avg_pool2d(sample.values.clamp(-excess, 1 + excess), kBlockSide);
  return (blocks - blocks.clamp(0, 1)).abs().max().item<double>() <= bound / kBlockSide;
}

struct Statistics {
  double low, high;            // Without outliers.
  double bulk_low, bulk_high;  // Without the tails.
};

Statistics ComputeStatistics(const at::Tensor& values) {
  const int64_t count = values.numel();
  const auto tail =
      static_cast<int64_t>(RangeConstants::kTailFraction * static_cast<double>(count));
  const auto bulk_low = std::get<0>(values.kthvalue(1 + tail)).item<double>();
  const auto bulk_high = std::get<0>(values.kthvalue(count - tail)).item<double>();
  const double outlier_distance = RangeConstants::kOutlierDistance * (bulk_high - bulk_low);
  const auto [low, high] = at::aminmax(
      outlier_distance == 0 ? values
                            : values.masked_select((values >= bulk_low - outlier_distance) &
                                                   (values <= bulk_high + outlier_distance)));
  return {low.item<double>(), high.item<double>(), bulk_low, bulk_high};
}

}  // namespace

at::Tensor ValueRange::Normalize(const at::Tensor& values) const {
  return is_nominal() ? values : (values - black).div_(span());
}

at::Tensor ValueRange::Denormalize(const at::Tensor& values) const {
  return is_nominal() ? values : (values * span()).add_(black);
}

ValueRange ChooseValueRange(const Image& image, const ValueRangeOptions& options) {
  if (image.sample_type() == SampleType::kUint8) return {};
  const Subsample sample = ReadSubsample(image, options.missing);
  const at::Tensor values = sample.values.masked_select(sample.usable);
  if (values.numel() == 0) return {};
  const auto [low, high, bulk_low, bulk_high] = ComputeStatistics(values);
  const double excess = std::max({-low, high - 1, 0.0});
  const bool is_inside = excess <= RangeConstants::kRoundingError * std::min(high - low, 1.0) ||
                         IsExcessNoise(sample, excess);
  if (low == high) return is_inside ? ValueRange{} : ValueRange{low - 0.5, high + 0.5};

  const bool is_uint16 = image.sample_type() == SampleType::kUint16;
  const bool has_offset = high - low < RangeConstants::kMinContrast * high;
  if (is_inside && !is_uint16 && high - low >= RangeConstants::kMinContrast) return {};
  ValueRange range{has_offset ? low : std::min(low, 0.0), high};
  double peak = high;
  if (options.sharpens) {
    const double margin = (high - low) / 4;
    if (range.black != 0) range.black -= margin + RangeConstants::kPeakGain * (bulk_low - low);
    peak += RangeConstants::kPeakGain * (high - bulk_high);
    range.white = peak + margin;
  }
  if (is_uint16 && !has_offset) {
    // The largest value of the smallest bit depth that holds the image. If the image reaches it,
    // the sensor clipped there.
    const auto count = static_cast<uint32_t>(std::lround(high * kUint16White));
    const uint32_t full_scale = std::bit_ceil(count + 1) - 1;
    range.white = std::max(full_scale / kUint16White, count == full_scale ? 0 : peak);
  }
  if (is_uint16) range = {std::max(range.black, 0.0), std::min(range.white, 1.0)};
  return range;
}

at::Tensor ComputeOutlierExcess(const at::Tensor& values, double noise_std) {
  const double bound =
      RangeConstants::kNoiseDeviations * noise_std + RangeConstants::kRoundingError;
  const auto [low, high] = at::aminmax(values);
  if (low.item<double>() >= -bound && high.item<double>() <= 1 + bound) return {};
  const at::Tensor excess = values - values.clamp(0, 1);
  return excess.masked_fill_(excess.abs() <= bound, 0);
}

absl::Status CheckNoise(double noise_std, const ValueRange& range) {
  const double max_noise = std::max(range.span(), 1.0);
  if (noise_std >= 0 && noise_std <= max_noise) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("degradation.noise: is %g; 0 to %g is accepted (divide 8-bit levels by 255)",
                      noise_std, max_noise));
}

absl::Status CheckFormatHoldsRange(const Image& image, const ValueRange& range,
                                   ImageFormat format) {
  if (format == ImageFormat::kTiff || format == ImageFormat::kNpy) return absl::OkStatus();
  if (image.sample_type() == SampleType::kOther) {
    const auto [low, high] = image.FindExtremes();
    const double excess = std::max(-low, high - 1) - RangeConstants::kMaxClippedFraction;
    if (excess > 0 &&
        (!range.is_nominal() || excess > EstimateNoiseBound(ReadSubsample(image, {})))) {
      return absl::InvalidArgumentError(
          absl::StrFormat("has values from %g to %g, and the output format represents only 0..1; "
                          "write TIFF or .npy, "
                          "or scale the values",
                          low, high));
    }
  }
  const double max_level = format == ImageFormat::kPng && image.is_deep() ? UINT16_MAX : UINT8_MAX;
  if (image.sample_type() == SampleType::kUint16 && format == ImageFormat::kPng) return {};
  if (range.white * max_level >= RangeConstants::kMinLevelCount) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "has values up to %g of full scale, which the output format would quantize to %.0f levels; "
      "write TIFF or .npy%s",
      range.white, std::ceil(range.white * max_level),
      format == ImageFormat::kPng ? "" : ", or a 16-bit PNG"));
}

}  // namespace recon::pipeline
