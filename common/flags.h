#pragma once

#include <CLI/CLI.hpp>
#include <format>
#include <optional>
#include <string>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "common/decimal.h"

namespace recon {

// Returns a transform that rejects the text that ParseDecimal rejects, and normalizes other text so
// that CLI11 parses the same value.
template <class Number>
CLI::Validator MakeDecimalValidator() {
  return {[](std::string& text) -> std::string {
            const std::optional<Number> value = ParseDecimal<Number>(text);
            if (!value) return FormatNumberError<Number>(text);
            text = std::format("{}", *value);
            return "";
          },
          ""};
}

// Use this for every numeric flag. `value` is a number or a std::optional of one.
template <class Value>
CLI::Option* AddNumber(CLI::App& app, const std::string& name, Value& value,
                       const std::string& help = "") {
  using Number = std::remove_cvref_t<decltype(*std::optional(value))>;
  return app.add_option(name, value, help)->transform(MakeDecimalValidator<Number>());
}

inline CLI::Option* AddSeconds(CLI::App& app, const char* name, absl::Duration& value,
                               const std::string& help) {
  return app
      .add_option_function<double>(
          name, [&value](double seconds) { value = absl::Seconds(seconds); }, help)
      ->transform(MakeDecimalValidator<double>())
      ->check(CLI::Range(0.0, 1e9).description(""))
      ->type_name("SECONDS");
}

// Binds each flag that has no environment variable yet to one derived from `prefix` and its name:
// PREFIX_MAX_QUEUE for --max-queue.
inline void BindEnvironmentVariables(CLI::App& app, const std::string& prefix) {
  for (CLI::Option* option : app.get_options()) {
    if (option->get_lnames().empty() || !option->get_envname().empty() ||
        option == app.get_help_ptr() || option == app.get_version_ptr()) {
      continue;
    }
    option->envname(
        prefix + absl::AsciiStrToUpper(absl::StrReplaceAll(option->get_lnames()[0], {{"-", "_"}})));
  }
  for (CLI::App* subcommand : app.get_subcommands({}))
    BindEnvironmentVariables(*subcommand, prefix);
}

// Throws if an environment variable fails its flag's validation, which CLI11 silently ignores. Call
// it after parsing.
inline void CheckEnvironmentVariables(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    const std::string value = CLI::detail::get_environment_value(option->get_envname());
    if (option->empty() && !value.empty()) option->add_result(value)->run_callback();
  }
  for (CLI::App* subcommand : app.get_subcommands({})) {
    if (subcommand->parsed() || subcommand->get_name().empty())
      CheckEnvironmentVariables(*subcommand);
  }
}

}  // namespace recon
