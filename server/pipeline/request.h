// The input and the output of a restoration. Errors about a request name its fields as the API
// does.
#pragma once

#include <ATen/ATen.h>

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "common/image/image.h"
#include "server/estimation/blur_choice.h"
#include "server/operators/downscale.h"
#include "server/solvers/options.h"

namespace recon::pipeline {

struct MaskDegradation {
  struct RandomPixels {
    double fraction = 0;  // The probability that a pixel is missing.
    uint64_t seed = 0;
  };
  struct TransparentPixels {};
  struct DetectedDamage {};

  // An Image marks the missing pixels. Each Rect is a missing area.
  std::variant<Rect, std::vector<Rect>, Image, RandomPixels, TransparentPixels, DetectedDamage>
      source;
  bool invert = false;
  int64_t dilation = 0;  // In pixels, after the inversion.
};

struct BlurDegradation {
  struct Unknown {};

  // A tensor is a kernel from NormalizeKernel.
  std::variant<Unknown, estimation::ParametricBlur, at::Tensor> source;
};

struct DownscaleDegradation {
  int64_t factor = 2;
  operators::DownscaleFilter filter = operators::DownscaleFilter::kBicubic;
};

struct NoiseOnly {};

// There is no input image, and the result is a sample of the prior.
struct Unmeasured {};

using Degradation =
    std::variant<NoiseOnly, MaskDegradation, BlurDegradation, DownscaleDegradation, Unmeasured>;

struct RestoreRequest {
  std::vector<Image> pages;
  Degradation degradation;
  // On the scale of Pixels. Default: 0 for a mask, and otherwise an estimate.
  std::optional<double> noise_std;
  std::optional<Rect> region;  // Pixels outside it are not restored.
  solvers::SolverOptions solver;
  uint64_t seed = 0;
  // The request is rejected if this format cannot hold the result.
  ImageFormat output_format = ImageFormat::kTiff;
};

// The estimated and chosen parameters of a page. A request with them reproduces the job.
struct PageReport {
  solvers::SolverOptions solver;
  double noise_std = 0;
  std::optional<estimation::BlurChoice> blur_choice;  // For an unknown blur.
  std::optional<BlurDegradation> suggested_blur;      // It fits better than the given one.
  at::Tensor missing;                                 // For a mask: bool [1, H, W].

  // These return null unless `blur_choice` holds that kind.
  template <class Choice>
  const Choice* FindBlurChoice() const {
    return blur_choice ? std::get_if<Choice>(&*blur_choice) : nullptr;
  }
  const at::Tensor* estimated_kernel() const { return FindBlurChoice<at::Tensor>(); }
  const estimation::ParametricBlur* estimated_parametric_blur() const {
    return FindBlurChoice<estimation::ParametricBlur>();
  }

  // A kernel in it has yet to pass NormalizeKernel.
  std::optional<BlurDegradation> GetEstimatedBlur() const {
    if (const auto* kernel = estimated_kernel()) return BlurDegradation{*kernel};
    if (const auto* blur = estimated_parametric_blur()) return BlurDegradation{*blur};
    return std::nullopt;
  }
  bool is_unchanged() const { return blur_choice && !GetEstimatedBlur(); }
};

struct RestoreResult {
  std::vector<Image> pages;
  // The remaining fields describe this page, which is the last one that changed.
  size_t reported_page_index = 0;
  PageReport report;
  double residual = 0;     // The root mean square of y - A x.
  bool is_misfit = false;  // Whether `residual` is well above the noise.
};

}  // namespace recon::pipeline
