// The log lines of one Reconstruct call.
#pragma once

#include <grpcpp/server_context.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/monitoring/log.h"
#include "server/scheduling/job_labels.h"

namespace recon::rpc {

// Returns one of monitoring::kTaskNames, or JobLabels' default if `degradation` has no operator.
std::string_view GetTaskName(const v1::Degradation& degradation);

// Thread-safe.
class JobLog {
 public:
  // Draws the job's identifier, and copies the peer and the tracing headers from `context`.
  explicit JobLog(const grpc::ServerContextBase& context);

  void LogAdmission(const scheduling::JobLabels& labels,
                    const monitoring::LogFields& details) const;
  // `elapsed` is the time since the call arrived.
  void LogOutcome(std::string_view event, const scheduling::JobLabels& labels,
                  const absl::Status& status, absl::Duration elapsed) const;

  const std::string& job_id() const { return job_id_; }

 private:
  monitoring::LogFields MakeFields(const scheduling::JobLabels& labels) const;

  std::string job_id_;
  monitoring::LogFields call_fields_;
};

}  // namespace recon::rpc
