#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/scheduling/job_labels.h"

namespace recon::scheduling {

// Receives monitoring events. Methods may be called from any thread and must not block.
class Monitor {
 public:
  struct Load {
    int64_t waiting = 0;  // Jobs that have not had a time slice yet.
    int64_t running = 0;
    absl::Duration work;  // The estimated time to finish all jobs.
  };

  virtual ~Monitor() = default;

  // Called by the scheduler.
  virtual void OnLoad(const Load& /*load*/) {}
  virtual void OnStart(absl::Duration /*wait_time*/) {}
  // Reports one network call. `work` is in the unit of Evaluation::work_done.
  virtual void OnBatch(int64_t /*tiles*/, double /*work*/, absl::Duration /*elapsed*/) {}
  virtual void OnStep(const JobLabels& /*labels*/, absl::Duration /*elapsed*/) {}
  // `elapsed` is the time since admission.
  virtual void OnEnd(const JobLabels& /*labels*/, const absl::Status& /*status*/,
                     absl::Duration /*elapsed*/) {}

  // Called by AdmissionController with the number of reservations and their total size.
  virtual void OnReservationsChanged(int64_t /*calls*/, int64_t /*bytes*/) {}

  // Called by the Reconstruct handler. Each call has one OnRequest, and then either one OnRefusal
  // or one OnEnd.
  virtual void OnRequest() {}
  virtual void OnRefusal(const JobLabels& /*labels*/, const absl::Status& /*status*/) {}
  virtual void OnResume() {}
  virtual void OnFirstPreview(absl::Duration /*since_request*/) {}
  virtual void OnPreviewDropped() {}
};

}  // namespace recon::scheduling
