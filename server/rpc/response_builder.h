// Converts a job's updates and its outcome to the messages of a Reconstruct stream.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/pipeline/restoration.h"
#include "server/rpc/images.h"
#include "server/serving/job.h"

namespace recon::rpc {

// Immutable and thread-safe.
class ResponseBuilder {
 public:
  // If `unchanged_file` is set, it is sent instead of the encoded restored pages.
  ResponseBuilder(pipeline::Restoration restoration, Encoding encoding, uint64_t seed,
                  std::optional<std::string> unchanged_file, bool returns_mask)
      : restoration_(std::move(restoration)),
        encoding_(std::move(encoding)),
        seed_(seed),
        unchanged_file_(std::move(unchanged_file)),
        returns_mask_(returns_mask) {}

  static v1::ReconstructResponse BuildQueued(const scheduling::Queued& queued);
  v1::ReconstructResponse BuildProgress(const serving::JobProgress& progress) const;
  // Returns the parts of the output file and of the mask, and then the result.
  absl::StatusOr<std::deque<v1::ReconstructResponse>> BuildResult(
      const serving::Outcome& outcome) const;

 private:
  pipeline::Restoration restoration_;
  Encoding encoding_;
  uint64_t seed_;
  std::optional<std::string> unchanged_file_;
  bool returns_mask_;
};

}  // namespace recon::rpc
