// Numbers on the command line.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace recon {

// Parses a finite decimal number. CLI11 would drop a comma, and both it and Protobuf's text format
// would read a leading 0 as octal.
template <class Number>
std::optional<Number> ParseDecimal(std::string_view text) {
  Number value{};
  if (text.contains('x') || text.contains('X')) return std::nullopt;
  if constexpr (std::is_integral_v<Number>) {
    if (absl::SimpleAtoi(text, &value)) return value;
  } else {
    if (absl::SimpleAtod(text, &value) && std::isfinite(value)) return value;
  }
  return std::nullopt;
}

template <class Number>
std::string FormatNumberError(std::string_view text) {
  if (std::is_integral_v<Number>) {
    return absl::StrCat("is ", text, "; a whole number in decimal digits is required");
  }
  return absl::StrCat("is ", text, "; a number is required",
                      text.contains(',') ? ", with a decimal point and no comma" : "");
}

}  // namespace recon
