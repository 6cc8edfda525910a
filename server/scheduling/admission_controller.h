// Limits the number of concurrent calls and the total memory reserved for them.
#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "absl/status/statusor.h"
#include "server/scheduling/monitor.h"
#include "server/scheduling/mutex.h"

namespace recon::scheduling {

// Thread-safe.
class AdmissionController {
 public:
  // Each kind has a separate pool of slots.
  enum class Kind : std::uint8_t { kJob, kSideCall, kUpload };

  // Owns one slot and a number of bytes, and releases both on destruction. It must not outlive the
  // controller.
  class Reservation {
   public:
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    // Sets the total size of the reservation to `bytes`. On error, the size is unchanged.
    absl::Status Reserve(int64_t bytes);
    // Releases the slot when the call's work has ended. Retains at most `bytes`, for the responses
    // that the client has not read yet.
    void ReleaseSlot(int64_t bytes);

   private:
    friend class AdmissionController;
    Reservation(AdmissionController& admission_controller, int64_t& slot_count)
        : controller_(admission_controller), slot_count_(&slot_count) {}
    void SetReservedBytes(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(controller_.mutex_);

    AdmissionController& controller_;
    int64_t* slot_count_ ABSL_GUARDED_BY(controller_.mutex_);  // Null after ReleaseSlot.
    int64_t bytes_ ABSL_GUARDED_BY(controller_.mutex_) = 0;
  };

  // `monitor` must outlive the controller.
  AdmissionController(int64_t slot_count, int64_t bytes, Monitor& monitor,
                      int64_t upload_slot_count = 1)
      : max_slot_counts_{slot_count, slot_count, upload_slot_count},
        max_bytes_(bytes),
        monitor_(monitor) {}

  absl::StatusOr<std::shared_ptr<Reservation>> AcquireReservation(Kind kind, int64_t bytes);
  int64_t GetReservationCount() const;
  // Blocks until no reservation exists, `timeout` has passed or a stop is requested. Returns
  // whether no reservation exists.
  bool WaitUntilIdle(absl::Duration timeout, const std::stop_token& stop_token = {});

 private:
  const std::array<int64_t, 3> max_slot_counts_;
  const int64_t max_bytes_;
  Monitor& monitor_;

  mutable Mutex mutex_;
  std::condition_variable_any became_idle_;
  std::array<int64_t, 3> slot_count_ ABSL_GUARDED_BY(mutex_){};
  int64_t reservation_count_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace recon::scheduling
