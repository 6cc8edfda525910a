// Converts between recon.v1.Solver and SolverOptions. Fields are matched by name, so a new solver
// needs no code here.
#pragma once

#include "absl/status/statusor.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/solvers/options.h"

namespace recon::rpc {

absl::StatusOr<solvers::SolverOptions> ParseSolverOptions(const v1::Solver& message,
                                                          v1::Quality quality);
v1::Solver ToProto(solvers::SolverOptions options);

}  // namespace recon::rpc
