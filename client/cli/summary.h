// Computes the mean and standard deviation for --samples. This module is loaded on demand: nothing
// else in the client decodes images, and the codecs account for a third of its startup time.
#pragma once

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "common/image/image.h"

namespace recon {

// The standard deviation that is rendered as white. It is fixed, so that maps are comparable.
inline constexpr float kWhiteDeviation = 0.1F;

struct SummaryFiles {
  std::vector<std::filesystem::path> samples;  // At least two, of the same shape.
  std::filesystem::path mean, map;
  EncodeOptions encode_options;  // For the mean image.
};

// Writes the mean image and the standard deviation map, in which pages are stacked vertically.
// Returns the maximum standard deviation.
using WriteSummaryFunction = absl::StatusOr<float> (*)(const SummaryFiles&);

// The module's only entry point.
extern "C" const WriteSummaryFunction kReconWriteSummary;

}  // namespace recon
