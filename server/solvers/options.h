// The options of each solver. The API's messages document their meaning and range. A solver fills
// in the defaults of those that are unset, so that its options then reproduce the run.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <variant>

#include "absl/status/status.h"

namespace recon::solvers {

// In each struct, kName is the name of its field in recon.v1.Solver, and VisitFields calls
// `visit(name, field)` for each field, with the field's API name.

struct SdeditOptions {
  static constexpr std::string_view kName = "sdedit";
  void VisitFields(const auto& visit) {
    visit("t0", t0);
    visit("repeats", repeats);
    visit("masked", masked);
  }

  std::optional<double> t0;
  std::optional<int64_t> repeats;
  std::optional<bool> masked;
};

struct ScoreAldOptions {
  static constexpr std::string_view kName = "score_ald";
  void VisitFields(const auto& visit) {
    visit("t0", t0);
    visit("gamma_start", gamma_start);
    visit("gamma_end", gamma_end);
  }

  std::optional<double> t0;
  std::optional<double> gamma_start;
  std::optional<double> gamma_end;
};

struct DpsOptions {
  static constexpr std::string_view kName = "dps";
  void VisitFields(const auto& visit) {
    visit("t0", t0);
    visit("zeta", zeta);
    visit("scale", scale);
  }

  std::optional<double> t0;
  std::optional<double> zeta;  // If set, `scale` is ignored.
  std::optional<double> scale;
};

struct AdmmOptions {
  static constexpr std::string_view kName = "admm";
  void VisitFields(const auto& visit) {
    visit("sigma_start", sigma_start);
    visit("sigma_end", sigma_end);
    visit("prior_weight", prior_weight);
    visit("damping", damping);
    visit("relaxation", relaxation);
    visit("ensemble_size", ensemble_size);
    visit("perturbation", perturbation);
  }

  std::optional<double> sigma_start;
  std::optional<double> sigma_end;
  std::optional<double> prior_weight;
  std::optional<double> damping;
  std::optional<double> relaxation;
  std::optional<int64_t> ensemble_size;
  std::optional<double> perturbation;
};

struct GuidedFillOptions {
  static constexpr std::string_view kName = "guided_fill";
  void VisitFields(const auto& visit) {
    visit("sigma_start", sigma_start);
    visit("sigma_end", sigma_end);
    visit("guidance", guidance);
  }

  std::optional<double> sigma_start;
  std::optional<double> sigma_end;
  std::optional<double> guidance;
};

struct DiffpirOptions {
  static constexpr std::string_view kName = "diffpir";
  void VisitFields(const auto& visit) {
    visit("t0", t0);
    visit("prior_weight", prior_weight);
    visit("zeta", zeta);
  }

  std::optional<double> t0;
  std::optional<double> prior_weight;
  std::optional<double> zeta;
};

using SolverMethod = std::variant<SdeditOptions, ScoreAldOptions, DpsOptions, AdmmOptions,
                                  GuidedFillOptions, DiffpirOptions>;

// Selects the default number of steps.
enum class Quality : std::uint8_t { kFast, kBalanced, kBest };

enum class NoiseModel : std::uint8_t { kWhite, kCamera };

struct SolverOptions {
  std::optional<SolverMethod> method;  // Default: the best for the degradation.
  std::optional<int64_t> steps;
  Quality quality = Quality::kBalanced;
  // The pipeline applies these three, whatever the method.
  std::optional<NoiseModel> noise_model;
  std::optional<double> strength;
  std::optional<double> gamma;
};

// Fills in defaults and checks ranges while a solver is constructed. It records the first error.
class OptionResolver {
 public:
  struct Range {
    double min;
    double max;
  };

  // `options` must outlive the resolver.
  explicit OptionResolver(SolverOptions& options) : options_(options) {}

  // Sets `field` to `default_value` if it is unset, and returns it. A value outside `range` is an
  // error, and then `default_value` is returned.
  template <class T>
  T Resolve(std::string_view name, std::optional<T>& field, std::type_identity_t<T> default_value,
            Range range) {
    const T value = field.emplace(field.value_or(default_value));
    return CheckRange(name, static_cast<double>(value), range) ? value : default_value;
  }
  Quality quality() const { return options_.quality; }
  // `defaults` is indexed by Quality.
  int64_t ResolveSteps(const std::array<int64_t, 3>& defaults);
  void Reject(std::string_view message) { status_.Update(absl::InvalidArgumentError(message)); }

  const absl::Status& status() const { return status_; }

 private:
  bool CheckRange(std::string_view name, double value, Range range);

  SolverOptions& options_;
  absl::Status status_;
};

}  // namespace recon::solvers
