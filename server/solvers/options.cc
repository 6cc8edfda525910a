#include "server/solvers/options.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "common/limits.h"

namespace recon::solvers {

int64_t OptionResolver::ResolveSteps(const std::array<int64_t, 3>& defaults) {
  return Resolve("steps", options_.steps, defaults.at(std::to_underlying(options_.quality)),
                 {1, kMaxSteps});
}

bool OptionResolver::CheckRange(std::string_view name, double value, Range range) {
  if (value >= range.min && value <= range.max) return true;
  Reject(absl::StrFormat("%s is %.10g; %g to %g is accepted", name, value, range.min, range.max));
  return false;
}

}  // namespace recon::solvers
