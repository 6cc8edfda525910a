#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "common/image/image.h"

namespace recon {

// Parses a table of numbers, as NumPy, MATLAB, a data frame or a spreadsheet writes it, into one
// channel. Semicolons, tabs, commas or spaces separate the cells. With semicolons or tabs, or
// inside quotes, a comma is a decimal point. Empty lines, comments, titles, and row and column
// labels are skipped. It is an error if numbers could be either labels or weights. Errors include
// the line number.
absl::StatusOr<Pixels> ParseKernelText(std::string_view text);

}  // namespace recon
