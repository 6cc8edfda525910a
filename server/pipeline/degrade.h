// Simulates a measurement from a clean image, with the operators that a restoration inverts.
#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/pipeline/request.h"

namespace recon::pipeline {

struct DegradeRequest {
  std::vector<Image> pages;
  Degradation degradation;
  double noise_std = 0;
  uint64_t seed = 0;
  ImageFormat output_format = ImageFormat::kTiff;  // As in RestoreRequest.
};

struct DegradeResult {
  std::vector<Image> pages;   // Missing pixels are black.
  std::optional<Image> mask;  // Of the last page. White is missing.
};

// A blur mirrors the image at its border, so that the size stays the same.
absl::StatusOr<DegradeResult> Degrade(const DegradeRequest& request);

}  // namespace recon::pipeline
