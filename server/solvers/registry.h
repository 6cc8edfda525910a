#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/solvers/solver.h"

namespace recon::solvers {

// Returns one method of each kind, with no option set.
std::vector<SolverMethod> ListSolverMethods();
std::string_view GetSolverName(const SolverMethod& method);

// `options.method` must be set. Fills in `options` with the defaults that the solver uses.
absl::StatusOr<std::unique_ptr<Solver>> MakeSolver(const Problem& problem, SolverOptions& options);

}  // namespace recon::solvers
