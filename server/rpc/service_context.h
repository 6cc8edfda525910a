// The options and state that all calls of one server share.
#pragma once

#include <grpcpp/server_context.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>

#include "common/limits.h"
#include "server/image_metrics/lpips.h"
#include "server/model/prior.h"
#include "server/rpc/auth.h"
#include "server/scheduling/admission_controller.h"
#include "server/scheduling/scheduler.h"
#include "server/serving/request_thread_pools.h"

namespace recon::rpc {

struct ServiceOptions {
  // The number of slow uploads at a time. Together they reserve at most half of `max_memory`.
  int64_t GetUploadSlotCount() const {
    return std::max<int64_t>(max_memory / 2 / kMaxRequestBytes, 4);
  }

  int max_queue = 16;  // At most `max_queue` + 1 jobs are admitted at a time.
  absl::Duration max_wait = absl::Hours(1);
  int64_t max_memory = INT64_MAX;                    // In bytes, summed over all calls.
  absl::Duration client_timeout = absl::Minutes(1);  // As in CallReactor.
  Access access;
  std::function<void()> on_device_failure = [] {};  // As in Scheduler::Options.
  std::optional<image_metrics::Lpips> lpips;
  std::string weights_id;  // Identifies the model in checkpoints.
  // For GetServerInfo.
  std::string model, precision, kernels;
};

struct ServiceContext {
  // Checks the bearer token in `context` and that the scheduler is not closed, then reserves a slot
  // of `kind`.
  absl::StatusOr<std::shared_ptr<scheduling::AdmissionController::Reservation>> AdmitCall(
      const grpc::ServerContextBase& context, scheduling::AdmissionController::Kind kind);
  // Reserves memory for a request of unknown size.
  absl::StatusOr<std::shared_ptr<scheduling::AdmissionController::Reservation>> ReserveUpload();

  // Converts `status` to the call's final gRPC status. Adds a retry delay if the server is
  // temporarily out of capacity.
  grpc::Status MakeFinalStatus(grpc::CallbackServerContext& context, absl::Status status,
                               std::string_view job_id = "") const;

  const ServiceOptions options;
  const model::Prior& prior;
  scheduling::Scheduler& scheduler;
  scheduling::Monitor& monitor;
  scheduling::AdmissionController admission_controller{options.max_queue + 1, options.max_memory,
                                                       monitor, options.GetUploadSlotCount()};
  serving::RequestThreadPools thread_pools;
};

}  // namespace recon::rpc
