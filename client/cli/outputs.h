// Writes command results to files and standard streams.
#pragma once

#include <google/protobuf/message.h>

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/options.h"

namespace recon {

// Maps an error from the user's files or paths to INVALID_ARGUMENT. ABORTED (disk full) is
// preserved.
inline absl::Status MapToInvalidArgument(const absl::Status& status) {
  return status.ok() || absl::IsAborted(status) ? status
                                                : absl::InvalidArgumentError(status.message());
}

template <class T>
absl::StatusOr<T> MapToInvalidArgument(absl::StatusOr<T> result) {
  return result.ok() ? std::move(result) : MapToInvalidArgument(result.status());
}

// Checks that `output` is writable and is not a terminal. Call it before a job starts, so that the
// result is not lost.
absl::Status CheckOutput(const std::filesystem::path& output);

// Like CheckOutput, and also checks that `output` is not an input of the job, unless
// --replace-input is set.
absl::Status CheckJobOutput(const JobOptions& options, const std::filesystem::path& output);

// Like CheckJobOutput, for the second output file that `flag` names. It must differ from the first.
absl::Status CheckExtraOutput(const JobOptions& options, std::string_view flag,
                              const std::filesystem::path& output);

// Writes `bytes` atomically to the file `output`, or to standard output if `output` is "-".
absl::Status WriteOutput(const std::filesystem::path& output, std::string_view bytes);

// Prints `text`, or `message` if `json` is set, as a line on standard output.
absl::Status PrintResult(bool json, const google::protobuf::Message& message,
                         std::string_view text);

// Like PrintResult, but adds the input path and `output` to the JSON object, and uses standard
// error if the image is written to standard output.
absl::Status PrintJobResult(const JobOptions& options, const google::protobuf::Message& message,
                            std::string_view text, const std::filesystem::path& output);

}  // namespace recon
