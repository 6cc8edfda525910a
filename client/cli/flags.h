// Binds flags to the shared option groups, which must outlive parsing.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>

#include "absl/strings/str_split.h"
#include "client/cli/options.h"
#include "common/flags.h"

namespace recon {

inline constexpr const char* kInputHelp =
    "PNG, JPEG, WebP, TIFF, HEIC, AVIF or .npy; - for standard input";

void AddConnectionFlags(CLI::App& command, ServerOptions& options);
void AddJsonFlag(CLI::App& command, bool& json);
// Adds --output, --format, --jpeg-quality and --seed.
void AddOutputFlags(CLI::App& command, JobOptions& options);
// Adds the flags that apply only if there is an input image: --strip-metadata, --replace-input and
// --noise.
void AddInputFlags(CLI::App& command, JobOptions& options);

// Returns a group of mutually exclusive flags, to pass as `group` below.
CLI::App& AddDegradationGroup(CLI::App& command, size_t min_option_count = 1);
void AddMaskFlags(CLI::App& command, CLI::App& group, DegradationOptions& options);
void AddBlurFlags(CLI::App& group, DegradationOptions& options);
void AddDownscaleFlags(CLI::App& command, CLI::App& group, DegradationOptions& options);

// Adds a flag whose single argument has one comma-separated number per name in `form`. CLI11's list
// options would consume the next argument if a list had too few values.
template <class T>
CLI::Option* AddNumberList(CLI::App& group, const std::string& flag, const std::string& form,
                           std::vector<T>& numbers, const char* help) {
  const auto read = [flag, form, &numbers](const std::string& text) {
    bool valid = std::ranges::count(text, ',') == std::ranges::count(form, ',');
    for (const std::string_view part : absl::StrSplit(text, ',')) {
      const std::optional<T> number = ParseDecimal<T>(part);
      valid &= number.has_value();
      numbers.push_back(number.value_or(0));
    }
    if (!valid) throw CLI::ValidationError(flag, "is " + text + "; " + form + " is required");
  };
  return group.add_option_function<std::string>(flag, read, help)->type_name(form);
}

}  // namespace recon
