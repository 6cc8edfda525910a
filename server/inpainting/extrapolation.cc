// Frequency selective extrapolation (Seiler and Kaup 2010). The known pixels of the window around a
// patch, with a weight w that decays with distance, are fitted by a few Fourier basis functions,
// selected greedily:
//   R = DFT(w x),  W = DFT(w)
//   k = argmax preference[k] |R[k]|^2,  c = gamma R[k] / W[0]
//   model[k] += c,  R[l] -= c W[l - k] + conj(c) W[l + k]
// The patch's missing pixels take the model's values, and are known from then on.
#include "server/inpainting/extrapolation.h"

#include <algorithm>
#include <array>
#include <bit>
#include <complex>

#include "server/inpainting/patch_grid.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/iterations.h"

namespace recon::inpainting {
namespace {

// The values are empirical. tests/quality guards their combined effect on PSNR.
struct ExtrapolationConstants {
  // In pixels.
  static constexpr int kPatchSide = 8;
  // The window sides, in pixels. A wide window has a finer frequency resolution, so its basis
  // functions stay in phase further into a hole. It takes four times as long, and does not improve
  // a scratch.
  static constexpr int kNarrowWindowSide = 32;
  static constexpr int kWideWindowSide = 64;
  // The multipliers of w per pixel of distance from the window's centre.
  static constexpr double kNarrowWindowDecay = 0.7;
  static constexpr double kWideWindowDecay = 0.75;
  // A patch uses a wide window if, including a margin of kSurroundingsMargin pixels, it has a
  // larger missing fraction.
  static constexpr double kWideWindowThreshold = 0.35;
  static constexpr int kSurroundingsMargin = 4;
  // The patches that are filled first have more than this fraction of the maximum known pixel
  // count.
  static constexpr double kMinKnownRatio = 0.5;

  // The step size. It is below 1, since the basis is not orthogonal under w.
  static constexpr float kGamma = 0.4F;
  // The preference of a frequency is this power of 1 minus its normalized radius.
  static constexpr int kPreferenceExponent = 2;
  // For the luminance and the two chrominance channels.
  static constexpr std::array kMaxIterationsPerChannel = {80, 20, 20};
  // The fit stops at a smaller coefficient, on the model's -1..1 scale.
  static constexpr float kMinCoefficient = 2e-4F;
  // The spectra of windows with this total area fit in the CPU cache.
  static constexpr int kPixelsPerBatch = 65536;
};

constexpr PatchGrid kPatches(ExtrapolationConstants::kPatchSide);
constexpr int64_t kMargin =
    (ExtrapolationConstants::kWideWindowSide - ExtrapolationConstants::kPatchSide) / 2;

// The real and imaginary parts are separate arrays, so that loops over them vectorize.
template <class Part>
struct Complex {
  Part real, imag;
};

template <int kSide>
class WindowExtrapolator {
 public:
  // w is multiplied by `decay` for each pixel of distance from the centre.
  explicit WindowExtrapolator(double decay) {
    const at::Tensor line = at::arange(kSide) - (kSide - 1) / 2.0;
    falloff_ = at::pow(decay, at::hypot(line.unsqueeze(1), line));
    for (int y = 0; y < kRows; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const double radius =
            std::hypot(y, std::min(x, kSide - x)) / std::hypot(kSide / 2, kSide / 2);
        preference_[y][x] =
            static_cast<float>(std::pow(1 - radius, ExtrapolationConstants::kPreferenceExponent));
      }
    }
  }

  // Extrapolates the `hole` pixels of the patches at `layer`, and adds them to `accumulator`.
  void Fill(const at::Tensor& layer, const at::Tensor& hole, const at::Tensor& accumulator,
            const std::stop_token& stop_token) const {
    for (int64_t first = 0; first < layer.size(0); first += kBatchSize) {
      tensor::ThrowIfStopRequested(stop_token);
      const at::Tensor corners = layer.slice(0, first, first + kBatchSize);
      const at::Tensor windows =
          PatchGrid(kSide).ExtractPatches(accumulator, corners - kWindowMargin) * falloff_;
      const at::Tensor centers = FitModels(windows.narrow(1, 0, 3), windows.narrow(1, 3, 1))
                                     .slice(2, kWindowMargin, -kWindowMargin)
                                     .slice(3, kWindowMargin, -kWindowMargin);
      const at::Tensor missing = kPatches.ExtractPatches(hole, corners);
      kPatches.Blend(at::cat({centers * missing, missing}, 1), corners, accumulator);
    }
  }

 private:
  static constexpr int kRows = kSide / 2 + 1;  // Of a spectrum; the others are conjugates.
  static constexpr int64_t kWindowMargin = (kSide - ExtrapolationConstants::kPatchSide) / 2;
  static constexpr int64_t kBatchSize = ExtrapolationConstants::kPixelsPerBatch / (kSide * kSide);

  using Plane = std::array<std::array<float, kSide>, kRows>;
  // Each row is stored twice, so that a shifted row can be read without wrapping.
  using TiledSpectrum = Complex<std::array<std::array<float, 2 * kSide>, kSide>>;

  // Returns the row and the column of the frequency with the highest weighted power in `r`.
  std::pair<int, int> FindPeakFrequency(const Complex<Plane>& r) const {
    // Positive floats have the same order as their bit patterns. The lowest bits store the index.
    constexpr int32_t kIndexMask = kSide * kSide - 1;
    int32_t best = 0;
    for (int y = 0; y < kRows; ++y) {
      for (int x = 0; x < kSide; ++x) {
        const float power = r.real[y][x] * r.real[y][x] + r.imag[y][x] * r.imag[y][x];
        best = std::max(best, (std::bit_cast<int32_t>(preference_[y][x] * power) & ~kIndexMask) |
                                  (y * kSide + x));
      }
    }
    return {(best & kIndexMask) / kSide, best % kSide};
  }

  // `model` is [kRows, kSide], as irfft2 reads it.
  void Fit(Complex<Plane> r, const TiledSpectrum& w, int remaining_iterations,
           std::complex<float>* model) const {
    for (; remaining_iterations > 0; --remaining_iterations) {
      const auto [u, v] = FindPeakFrequency(r);
      std::complex c = std::complex(r.real[u][v], r.imag[u][v]) *
                       (ExtrapolationConstants::kGamma / w.real[0][0]);
      if (std::norm(c) <
          ExtrapolationConstants::kMinCoefficient * ExtrapolationConstants::kMinCoefficient)
        return;
      // The first and the last row hold both k and -k, which may even be the same.
      const bool edge = u % (kSide / 2) == 0;
      if (edge && v % (kSide / 2) == 0) c /= 2;
      model[u * kSide + v] += edge ? c + c : c;
      for (int y = 0; y < kRows; ++y) {
        const int minus = (y - u + kSide) % kSide, plus = (y + u) % kSide;
        for (int x = 0; x < kSide; ++x) {
          const float real1 = w.real[minus][x - v + kSide], real2 = w.real[plus][x + v];
          const float imag1 = w.imag[minus][x - v + kSide], imag2 = w.imag[plus][x + v];
          r.real[y][x] -= c.real() * (real1 + real2) - c.imag() * (imag1 - imag2);
          r.imag[y][x] -= c.real() * (imag1 + imag2) + c.imag() * (real1 - real2);
        }
      }
    }
  }

  // Returns the fitted models in pixel space. `weighted` is w x, [N, 3, kSide, kSide], and
  // `weights` is w, [N, 1, kSide, kSide].
  at::Tensor FitModels(const at::Tensor& weighted, const at::Tensor& weights) const {
    const auto split_complex = [](const at::Tensor& z) {
      return at::view_as_real(z).movedim(-1, 2);
    };
    const at::Tensor mean = weighted.sum({2, 3}, true) / weights.sum({2, 3}, true);
    const at::Tensor r =
        split_complex(at::fft_rfft2(weighted - mean * weights, {}, {3, 2})).contiguous();
    const at::Tensor w = split_complex(at::fft_fft2(weights)).repeat({1, 1, 1, 1, 2});
    const at::Tensor models = at::zeros({r.size(0), 3, kRows, kSide}, at::kComplexFloat);
    for (int64_t i = 0; i < 3 * r.size(0); ++i) {
      Fit(static_cast<const Complex<Plane>*>(r.const_data_ptr())[i],
          static_cast<const TiledSpectrum*>(w.const_data_ptr())[i / 3],
          ExtrapolationConstants::kMaxIterationsPerChannel[i % 3],
          static_cast<std::complex<float>*>(models.data_ptr()) + i * kRows * kSide);
    }
    return at::fft_irfft2(models, {}, {3, 2}, "forward") + mean;
  }

  at::Tensor falloff_;
  Plane preference_{};  // Highest for the low frequencies, as in photos.
};

}  // namespace

at::Tensor Extrapolate(const at::Tensor& image, const at::Tensor& known_mask,
                       const std::stop_token& stop_token) {
  if (!known_mask.any().item<bool>()) return image;
  const at::Tensor axes = at::tensor({1.F, 1.F, 1.F, 1.F, 0.F, -1.F, 1.F, -2.F, 1.F}).view({3, 3});
  const at::Tensor opponent_basis = axes / axes.norm(2, 1, /*keepdim=*/true);  // Orthonormal.

  // `accumulator` holds the colours so far and, as a fourth channel, their weight, which is 0
  // outside the image bounds.
  const Rect image_bounds = tensor::GetBounds(image),
             grid = kPatches.ComputePaddedBounds(image_bounds), padded = grid.ExpandBy(kMargin);
  const Rect inside = image_bounds.TranslateBy(-padded.y, -padded.x);
  const at::Tensor known = known_mask.cpu(),
                   accumulator = at::zeros({4, padded.height, padded.width});
  const at::Tensor hole = at::zeros({1, padded.height, padded.width});
  tensor::Crop(accumulator, inside)
      .copy_(at::cat({at::tensordot(opponent_basis, image.cpu() * known, 1, 0), known}));
  tensor::Crop(hole, inside).copy_(1 - known);

  const WindowExtrapolator<ExtrapolationConstants::kNarrowWindowSide> narrow_windows(
      ExtrapolationConstants::kNarrowWindowDecay);
  const WindowExtrapolator<ExtrapolationConstants::kWideWindowSide> wide_windows(
      ExtrapolationConstants::kWideWindowDecay);
  for (const at::Tensor& layer : kPatches.ComputeFillOrder(
           tensor::CropWithReflection(known, grid), ExtrapolationConstants::kMinKnownRatio)) {
    const at::Tensor corners = layer + kMargin;
    const at::Tensor needs_wide_window =
        PatchGrid(ExtrapolationConstants::kPatchSide +
                  2 * ExtrapolationConstants::kSurroundingsMargin)
            .ExtractPatches(hole, corners - ExtrapolationConstants::kSurroundingsMargin)
            .mean({1, 2, 3}) > ExtrapolationConstants::kWideWindowThreshold;
    narrow_windows.Fill(corners.index({~needs_wide_window}), hole, accumulator, stop_token);
    wide_windows.Fill(corners.index({needs_wide_window}), hole, accumulator, stop_token);
  }
  const at::Tensor colours =
      at::tensordot(opponent_basis, tensor::Crop(accumulator, inside).narrow(0, 0, 3), 0, 0);
  return at::where(known_mask > 0, image, colours.clamp_(-1, 1).to(image.device()));
}

}  // namespace recon::inpainting
