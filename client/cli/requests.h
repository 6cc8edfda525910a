// Builds requests from the command-line options and the files that they name. The server validates
// the values, so that every client gets the same error messages.
#pragma once

#include "absl/status/statusor.h"
#include "client/cli/restore_options.h"
#include "common/image/image.h"
#include "recon/v1/reconstructor.pb.h"

namespace recon {

// Returns the format given by --format, or else by the extension of the output.
absl::StatusOr<ImageFormat> ResolveOutputFormat(const OutputOptions& options);

// `options.quality` is not a part of the message.
absl::StatusOr<v1::Solver> BuildSolver(const SolverFlagOptions& options);

// Returns the value of --solver that selects `solver`.
std::string GetSolverFlagName(const v1::Solver& solver);

// Reads the file `name`, or standard input if `name` is "-".
absl::StatusOr<std::string> ReadInput(const std::string& name);

// The degradation to use if no flag selects one.
enum class DefaultDegradation : uint8_t {
  kNone,  // A flag is required.
  kEstimatedBlur,
  kNoiseOnly,
  kUnmeasured,  // There is no input image.
};

// Sets the fields that v1::ReconstructRequest and v1::DegradeRequest share.
template <class Request>
absl::StatusOr<Request> MakeJobRequest(const JobOptions& options,
                                       DefaultDegradation default_degradation);

absl::StatusOr<v1::ReconstructRequest> MakeReconstructRequest(const RestoreOptions& options);

}  // namespace recon
