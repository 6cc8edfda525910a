// Serializes a job's snapshot to the checkpoint bytes that the client stores, and parses them.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/pipeline/execution.h"

namespace recon::rpc {

// A codec is specific to one request, release and model. Thread-safe.
//
// A checkpoint's hash detects corruption and a mismatched request, release or model. It is not a
// signature: a forged checkpoint affects only the sender's own job, within the limits that
// Execution::Resume checks.
class CheckpointCodec {
 public:
  struct Contents {
    uint64_t seed = 0;
    pipeline::Snapshot snapshot;
  };

  // `model` identifies the weights.
  CheckpointCodec(const v1::ReconstructRequest& request, std::string_view model);

  std::string Write(const Contents& contents) const;
  std::string WritePart(uint64_t seed, const pipeline::OutputFragment& fragment) const;
  absl::StatusOr<Contents> Read(std::string_view checkpoint) const;
  // Joins the fragments of `parts`, which is not empty.
  absl::StatusOr<Contents> ReadParts(
      const google::protobuf::RepeatedPtrField<std::string>& parts) const;

  // Returns the hash of `body` and `job_hash_`, followed by `body`.
  std::string PrependChecksum(std::string_view body) const;

 private:
  std::string job_hash_;  // Covers every input that the snapshots depend on, except the seed.
  std::optional<uint64_t> seed_;
};

}  // namespace recon::rpc
