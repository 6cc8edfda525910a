// A blocking client for recon.v1.Reconstructor. It reassembles streamed parts into files, retries
// while the server is at capacity, and resumes a job on another server if its server becomes
// unavailable. Thread-safe.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/connection.h"
#include "recon/v1/reconstructor.pb.h"

namespace recon {

class Client {
 public:
  struct Restored {
    std::string image;
    v1::Result result;
    std::string mask;  // A PNG; empty unless the request sets `return_mask`.
  };
  struct Degraded {
    std::string image;
    std::string mask;  // A PNG; empty unless the degradation is a mask.
    v1::DegradeResult result;
  };
  // Called for each `queued` and `progress` message; steps may repeat after a retry. Returning an
  // error cancels the job, and Reconstruct returns that error.
  using Observer = std::function<absl::Status(const v1::ReconstructResponse&)>;

  // `address` is "HOST:PORT". Connects on the first call, which fails with UNAVAILABLE if no server
  // is listening.
  explicit Client(std::string address, ConnectionOptions options = {});

  // Sets a random seed and a checkpoint interval, unless `request` specifies them.
  absl::StatusOr<Restored> Reconstruct(v1::ReconstructRequest request,
                                       const Observer& observe = {}) const;
  absl::StatusOr<Degraded> Degrade(const v1::DegradeRequest& request) const;
  absl::StatusOr<v1::ScoreResponse> Score(const v1::ScoreRequest& request) const;
  absl::StatusOr<v1::GetServerInfoResponse> GetServerInfo() const;

  Connection& connection() const { return *connection_; }

 private:
  std::unique_ptr<Connection> connection_;
};

}  // namespace recon
