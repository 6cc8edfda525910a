// The power spectrum of a sharp photo is c f^-alpha, where c depends on the direction (Goldstein
// and Fattal 2012). That of a blurred photo is therefore c f^-alpha |K|^2 + noise^2. Each candidate
// K is scored by the error of this model's best fit to the measured log spectrum.
#include "server/estimation/blur_estimate.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "server/operators/blur_kernels.h"
#include "server/tensor/image_ops.h"

namespace recon::estimation {
namespace {

using Kind = ParametricBlur::Kind;
using Blurs = std::vector<ParametricBlur>;

constexpr int64_t kSide = kMinSideForBlurEstimate;  // Of the tiles whose spectra are averaged.

struct GeometricSequence {
  double ComputeTerm(int index) const { return first * std::pow(ratio, index); }

  double first;
  double ratio;
  int count;
};
// The values are empirical. tests/quality guards their combined effect on PSNR, except for those of
// CorrectBlur.
struct BlurConstants {
  // In pixels. A blur with a smaller standard deviation is attributed to the lens and the sensor.
  static constexpr double kMinBlurStd = 0.75;
  // In pixels. A blur with a larger standard deviation is estimated on a downsampled image.
  static constexpr double kMaxFullScaleBlurStd = 4.5;
  // A blur is reported if its fit error is below this fraction of the fit error of no blur.
  static constexpr double kMaxSignificantErrorRatio = 0.7;

  // The standard deviation, in pixels, of the Gaussian that represents no blur.
  static constexpr double kNoBlurStd = 0.01;
  // The sizes of the candidates, in pixels.
  static constexpr GeometricSequence kGaussianStds{.first = 0.5, .ratio = 1.07, .count = 36};
  static constexpr GeometricSequence kDefocusRadii{.first = 1.2, .ratio = 1.04, .count = 56};
  static constexpr GeometricSequence kMotionLengths{.first = 3, .ratio = 1.08, .count = 28};
  // The number of candidate angles per pixel of motion length, and its maximum.
  static constexpr int kAnglesPerPixel = 3;
  static constexpr int kMaxAngleCount = 60;
  // The spectra of this many candidates fit in the CPU cache.
  static constexpr int64_t kBatchSize = 24;

  // All candidates are screened on the frequencies below this, in cycles per pixel, and on every
  // kScreeningStride-th of the others. The best kShortlistSize are then fitted on all frequencies.
  static constexpr double kMaxDenseFrequency = 0.1;
  static constexpr int64_t kScreeningStride = 7;
  static constexpr int64_t kShortlistSize = 47;

  // The ratio of the sizes of adjacent neighbour candidates.
  static constexpr double kNeighborSizeRatio = 1.015;
  // Their angle step in degrees, multiplied by the motion length in pixels.
  static constexpr int kAngleStepTimesLength = 10;
  // The minimum angle step, in degrees.
  static constexpr double kMinAngleStep = 0.6;
  // The number of size and angle steps that EstimateBlur searches on each side of the best
  // candidate.
  static constexpr int kRefinementSteps = 4;
  // The numbers of steps that CorrectBlur searches around the given blur.
  static constexpr int kCorrectionSmallerSteps = 16;
  static constexpr int kCorrectionLongerMotionSteps = 10;
  static constexpr int kCorrectionAngleSteps = 8;
  // CorrectBlur requires at least this ratio of the given blur's fit error to the lowest fit error.
  static constexpr double kCorrectionErrorRatio = 1.15;
  static constexpr double kJpegGaussianCorrectionErrorRatio = 1.5;

  // In pixels. The stride is larger if the image would have more than about kTilesPerAxis tiles per
  // axis.
  static constexpr int64_t kMinTileStride = kSide / 4;
  static constexpr int kTilesPerAxis = 32;
  // A tile is used if its total weight is at least this fraction of the maximum over all tiles.
  static constexpr double kMinRelativeCoverage = 0.9;
  // Lower frequencies are excluded from the fit.
  static constexpr double kMinCyclesPerTile = 2.5;

  // The number of angular sectors, each with its own c.
  static constexpr int64_t kDirectionCount = 12;
  // The two exponents of the power law that are fitted.
  static constexpr int kMinAlpha = 2;
  static constexpr double kMaxAlpha = 2.5;
  // In cycles per pixel. The initial c is fitted to lower frequencies.
  static constexpr double kMaxInitialFitFrequency = 0.08;
  // The number of updates of log c, and the maximum magnitude of one update.
  static constexpr int kGaussNewtonIterations = 5;
  static constexpr int kMaxLogStep = 2;
  // The weight in the fit error of the variance of log c over the directions.
  static constexpr double kAnisotropyWeight = 0.02;
  // Added to the argument of a logarithm and to the Gauss-Newton denominator, to keep them
  // positive.
  static constexpr double kLogEpsilon = 1e-12;
  static constexpr double kHessianEpsilon = 1e-9;
};

// The standard deviation along the direction in which it is largest.
double ComputeBlurStd(const ParametricBlur& blur) {
  if (blur.kind == Kind::kGaussian) return blur.size;
  return blur.kind == Kind::kDefocus ? blur.size / 2 : blur.size / std::sqrt(12);
}

// The first candidate represents no blur.
Blurs MakeCandidates() {
  Blurs blurs = {{Kind::kGaussian, BlurConstants::kNoBlurStd}};
  for (int i = 0; i < BlurConstants::kGaussianStds.count; ++i) {
    blurs.push_back({Kind::kGaussian, BlurConstants::kGaussianStds.ComputeTerm(i)});
  }
  for (int i = 0; i < BlurConstants::kDefocusRadii.count; ++i) {
    blurs.push_back({Kind::kDefocus, BlurConstants::kDefocusRadii.ComputeTerm(i)});
  }
  for (int i = 0; i < BlurConstants::kMotionLengths.count; ++i) {
    const double length = BlurConstants::kMotionLengths.ComputeTerm(i);
    const int angles = std::min(BlurConstants::kMaxAngleCount,
                                static_cast<int>(BlurConstants::kAnglesPerPixel * length));
    for (int j = 0; j < angles; ++j) blurs.push_back({Kind::kMotion, length, 180.0 * j / angles});
  }
  return blurs;
}

// Returns `blur`, followed by its neighbours within the given numbers of size and angle steps.
Blurs MakeNeighborCandidates(const ParametricBlur& blur, int smaller_steps, int larger_steps,
                             int angle_steps) {
  Blurs blurs = {blur};
  if (blur.kind != Kind::kMotion) angle_steps = 0;
  const double angle_step =
      std::max(BlurConstants::kMinAngleStep, BlurConstants::kAngleStepTimesLength / blur.size);
  for (int i = -smaller_steps; i <= larger_steps; ++i) {
    for (int j = -angle_steps; j <= angle_steps; ++j) {
      const double degrees = std::fmod(blur.degrees + j * angle_step, 360);
      blurs.push_back(
          {blur.kind, blur.size * std::pow(BlurConstants::kNeighborSizeRatio, i), degrees});
    }
  }
  return blurs;
}

struct MeasuredSpectrum {
  at::Tensor power;
  double noise = 0;  // A standard deviation. Both include the compression noise.
};

// Each spectrum is a row with one column per selected frequency.
class SpectrumAnalyzer {
 public:
  SpectrumAnalyzer() {
    const at::Tensor line = ((at::arange(kSide) + 0.5) * (M_PI / kSide)).sin().square();
    window_ = at::outer(line, line);
    const at::Tensor frequency_y = at::fft_fftfreq(kSide).unsqueeze(1),
                     frequency_x = at::fft_rfftfreq(kSide);
    const at::Tensor radius = at::hypot(frequency_y, frequency_x).flatten();
    selected_indices_ =
        ((radius > BlurConstants::kMinCyclesPerTile / kSide) & (radius <= 0.5)).nonzero().flatten();
    frequency_ = radius.index_select(0, selected_indices_);
    const at::Tensor sector =
        (at::atan2(frequency_y, frequency_x) * (BlurConstants::kDirectionCount / M_PI))
            .round()
            .remainder(BlurConstants::kDirectionCount);
    direction_ =
        at::one_hot(SelectFrequencies(sector).to(at::kLong), BlurConstants::kDirectionCount)
            .to(at::kFloat);
  }

  at::Tensor ComputeImageSpectrum(const GreyImage& image) const {
    const at::Tensor& grey = image.values;
    const auto step = [&](int64_t axis) {
      return std::max(BlurConstants::kMinTileStride,
                      (grey.size(axis) - kSide) / (BlurConstants::kTilesPerAxis - 1));
    };
    const auto split = [&](const at::Tensor& plane) {
      return (plane[0].unfold(0, kSide, step(1)).unfold(1, kSide, step(2)) * window_).flatten(0, 1);
    };
    at::Tensor tiles = split(grey);
    if (image.weight.defined()) {
      const at::Tensor coverage = split(image.weight).sum({1, 2});
      tiles = tiles.index({coverage >= BlurConstants::kMinRelativeCoverage * coverage.max()});
    }
    const at::Tensor level = tiles.sum({1, 2}, /*keepdim=*/true) / window_.sum();
    return SelectFrequencies(ComputePower(tiles - level * window_).mean(0)) /
           window_.square().sum();
  }

  // Returns the power spectra of `blurs`, including the spectral leakage of the window.
  at::Tensor ComputeBlurSpectra(const Blurs& blurs) const {
    std::vector<at::Tensor> powers;
    powers.reserve(blurs.size());
    for (const ParametricBlur& blur : blurs) powers.push_back(ComputePower(MakeKernel(blur)));
    const at::Tensor overlap = at::fft_irfft2(ComputePower(window_)) / window_.square().sum();
    return SelectFrequencies(at::real(at::fft_rfft2(at::fft_irfft2(at::stack(powers)) * overlap)))
        .clamp_min(0);
  }

  MeasuredSpectrum MeasureSpectrum(const GreyImage& image) const {
    return {ComputeImageSpectrum(image) + image.compression_noise_std * image.compression_noise_std,
            std::hypot(image.noise, image.compression_noise_std)};
  }

  // Returns, for each row of `blurs`, the minimum mean squared error over alpha and c. Of the
  // higher frequencies, it uses every `stride`-th.
  at::Tensor ComputeFitErrors(const at::Tensor& blurs, const MeasuredSpectrum& spectrum,
                              int64_t stride = 1) const {
    const at::Tensor is_dense = frequency_ < BlurConstants::kMaxDenseFrequency;
    const at::Tensor columns =
        (is_dense | (at::arange(frequency_.numel()) % stride == 0)).nonzero().flatten();
    const at::Tensor frequency = frequency_.index_select(0, columns);
    const at::Tensor direction = direction_.index_select(0, columns);
    const at::Tensor power = spectrum.power.index_select(0, columns);
    const double noise = spectrum.noise;
    at::Tensor weight = at::where(is_dense, 1, stride).index_select(0, columns) / frequency;
    weight /= weight.sum();
    const at::Tensor sums = weight.unsqueeze(1) * direction,
                     measured = (power + BlurConstants::kLogEpsilon).log();
    const at::Tensor low = sums * (frequency < BlurConstants::kMaxInitialFitFrequency).unsqueeze(1);
    const auto fit = [&](const at::Tensor& shape) {
      at::Tensor log_c = (power.matmul(low) / shape.mm(low) + BlurConstants::kLogEpsilon).log(),
                 error;
      for (int i = 0; i < BlurConstants::kGaussNewtonIterations; ++i) {
        const at::Tensor signal = shape * log_c.exp().mm(direction.t()),
                         total = signal + noise * noise;
        const at::Tensor slope = signal / total;
        error = measured - total.log();
        log_c +=
            ((slope * error).mm(sums) / (slope.square().mm(sums) + BlurConstants::kHessianEpsilon))
                .clamp(-BlurConstants::kMaxLogStep, BlurConstants::kMaxLogStep);
      }
      // Without the second term, an image of stripes would be classified as motion blur.
      return error.square().mv(weight) + BlurConstants::kAnisotropyWeight * log_c.var(1);
    };
    const at::Tensor shallow = frequency.pow(-BlurConstants::kMinAlpha);
    const at::Tensor steep = frequency.pow(-BlurConstants::kMaxAlpha);
    std::vector<at::Tensor> fit_errors;
    for (const at::Tensor& batch :
         blurs.index_select(1, columns).split(stride * BlurConstants::kBatchSize)) {
      fit_errors.push_back(at::minimum(fit(batch * shallow), fit(batch * steep)));
    }
    return at::cat(fit_errors);
  }

 private:
  static at::Tensor ComputePower(const at::Tensor& x) {
    return at::view_as_real(at::fft_rfft2(x, {{kSide, kSide}})).square().sum(-1);
  }
  at::Tensor SelectFrequencies(const at::Tensor& spectra) const {
    return spectra.flatten(-2).index_select(-1, selected_indices_);
  }

  at::Tensor window_, selected_indices_, frequency_;
  at::Tensor direction_;  // [frequencies, BlurConstants::kDirectionCount], one-hot.
};

const SpectrumAnalyzer& GetSpectrumAnalyzer() {
  static const SpectrumAnalyzer analyzer;
  return analyzer;
}

bool CanHalve(const GreyImage& image) {
  return std::min(image.values.size(1), image.values.size(2)) >= 2 * kSide;
}

GreyImage HalveResolution(const GreyImage& image) {
  return {tensor::DownsampleArea(image.values, 2), image.noise / 2, image.compression_noise_std / 2,
          image.weight.defined() ? tensor::DownsampleArea(image.weight, 2) : image.weight};
}

std::optional<ParametricBlur> DoubleBlurSize(std::optional<ParametricBlur> blur) {
  if (blur) blur->size *= 2;
  return blur;
}

}  // namespace

at::Tensor MakeKernel(const ParametricBlur& blur) {
  if (blur.kind == Kind::kGaussian) return operators::MakeGaussianKernel(blur.size).value();
  return (blur.kind == Kind::kDefocus ? operators::MakeDefocusKernel(blur.size)
                                      : operators::MakeMotionKernel(blur.size, blur.degrees))
      .value();
}

std::optional<ParametricBlur> EstimateBlur(const GreyImage& image) {
  const SpectrumAnalyzer& analyzer = GetSpectrumAnalyzer();
  static const Blurs candidates = MakeCandidates();
  static const at::Tensor candidate_spectra = analyzer.ComputeBlurSpectra(candidates);
  const MeasuredSpectrum spectrum = analyzer.MeasureSpectrum(image);
  const at::Tensor screening_errors =
      analyzer.ComputeFitErrors(candidate_spectra, spectrum, BlurConstants::kScreeningStride);
  // It starts with candidate 0, which is no blur.
  const at::Tensor shortlist = at::constant_pad_nd(
      screening_errors.argsort().slice(0, 0, BlurConstants::kShortlistSize), {1, 0});
  const at::Tensor fit_errors =
      analyzer.ComputeFitErrors(candidate_spectra.index_select(0, shortlist), spectrum);
  const ParametricBlur& best_candidate = candidates[shortlist[fit_errors.argmin()].item<int64_t>()];
  const bool is_significant =
      fit_errors.min().item<double>() <
      BlurConstants::kMaxSignificantErrorRatio * fit_errors[0].item<double>();
  if (!is_significant || ComputeBlurStd(best_candidate) < BlurConstants::kMinBlurStd) {
    return std::nullopt;
  }

  if (ComputeBlurStd(best_candidate) > BlurConstants::kMaxFullScaleBlurStd && CanHalve(image)) {
    if (auto wide = DoubleBlurSize(EstimateBlur(HalveResolution(image)))) return wide;
  }
  const Blurs neighbors =
      MakeNeighborCandidates(best_candidate, BlurConstants::kRefinementSteps,
                             BlurConstants::kRefinementSteps, BlurConstants::kRefinementSteps);
  return neighbors[analyzer.ComputeFitErrors(analyzer.ComputeBlurSpectra(neighbors), spectrum)
                       .argmin()
                       .item<int64_t>()];
}

std::optional<ParametricBlur> CorrectBlur(const GreyImage& image, const ParametricBlur& given) {
  if (ComputeBlurStd(given) > BlurConstants::kMaxFullScaleBlurStd) {
    if (!CanHalve(image)) return std::nullopt;
    return DoubleBlurSize(
        CorrectBlur(HalveResolution(image), {given.kind, given.size / 2, given.degrees}));
  }
  if (ComputeBlurStd(given) < BlurConstants::kMinBlurStd) return std::nullopt;
  const SpectrumAnalyzer& analyzer = GetSpectrumAnalyzer();
  const Blurs neighbors = MakeNeighborCandidates(
      given, BlurConstants::kCorrectionSmallerSteps,
      given.kind == Kind::kMotion ? BlurConstants::kCorrectionLongerMotionSteps : 0,
      BlurConstants::kCorrectionAngleSteps);
  const at::Tensor fit_errors = analyzer.ComputeFitErrors(analyzer.ComputeBlurSpectra(neighbors),
                                                          analyzer.MeasureSpectrum(image));
  // The noise that remains after JPEG compression can make a narrower Gaussian fit better.
  const double margin = image.compression_noise_std > 0 && given.kind == Kind::kGaussian
                            ? BlurConstants::kJpegGaussianCorrectionErrorRatio
                            : BlurConstants::kCorrectionErrorRatio;
  if (fit_errors[0].item<double>() < margin * fit_errors.min().item<double>()) return std::nullopt;
  return neighbors[fit_errors.argmin().item<int64_t>()];
}

}  // namespace recon::estimation
