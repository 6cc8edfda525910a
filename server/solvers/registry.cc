#include "server/solvers/registry.h"

#include "common/status.h"

namespace recon::solvers {

std::vector<SolverMethod> ListSolverMethods() {
  return []<class... Options>(std::type_identity<std::variant<Options...>>) {
    return std::vector<SolverMethod>{Options{}...};
  }(std::type_identity<SolverMethod>());
}

std::string_view GetSolverName(const SolverMethod& method) {
  return std::visit([]<class Options>(const Options&) { return Options::kName; }, method);
}

absl::StatusOr<std::unique_ptr<Solver>> MakeSolver(const Problem& problem, SolverOptions& options) {
  if (!options.method) return absl::InvalidArgumentError("solver: has no method");
  OptionResolver resolver(options);
  std::unique_ptr<Solver> solver = std::visit(
      [&](auto& method) { return MakeSolver(problem, method, resolver); }, *options.method);
  RETURN_IF_ERROR(
      AddErrorContext(absl::StrCat("solver ", GetSolverName(*options.method)), resolver.status()));
  return solver;
}

}  // namespace recon::solvers
