// Validates a Degradation against an image, and builds its operator.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "server/operators/blur.h"
#include "server/operators/operator.h"
#include "server/pipeline/request.h"

namespace recon::pipeline {

// The degradation of one whole image.
struct DegradationModel {
  struct Part {
    Rect rect;
    operators::BoundaryMode boundary_mode;
    at::Device device;
  };

  // Returns the operator for a part of the image.
  std::function<std::shared_ptr<const operators::Operator>(const Part&)> make_operator;
  at::Tensor missing;  // For a mask: bool [1, H, W].
  at::Tensor kernel;   // For a blur.
  int64_t factor = 1;  // For a downscale.
};

// An unknown blur is modelled as no blur.
absl::StatusOr<DegradationModel> BuildDegradationModel(const Degradation& degradation,
                                                       const Image& image,
                                                       const std::stop_token& stop_token = {});

// INVALID_ARGUMENT unless `rect` has an area and lies inside `image_bounds`.
absl::Status CheckRect(const Rect& rect, const Rect& image_bounds);

bool IsUnknownBlur(const Degradation& degradation);
// Whether `degradation` is a mask that is taken from the image's alpha channel.
bool IsTransparencyMask(const Degradation& degradation);
// Whether `degradation` is a mask that the server detects. Only such a mask may be empty.
bool IsDetectedMask(const Degradation& degradation);

// INVALID_ARGUMENT unless `format` holds all `pages`, their alpha is valid, and they have one size
// if `needs_one_size`.
absl::Status CheckPages(std::span<const Image> pages, ImageFormat format, bool needs_one_size);

}  // namespace recon::pipeline
