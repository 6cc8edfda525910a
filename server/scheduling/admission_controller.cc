#include "server/scheduling/admission_controller.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/reasons.h"
#include "common/status.h"

namespace recon::scheduling {

absl::StatusOr<std::shared_ptr<AdmissionController::Reservation>>
AdmissionController::AcquireReservation(Kind kind, int64_t bytes) {
  std::shared_ptr<Reservation> reservation;
  {
    const MutexLock lock(mutex_);
    int64_t& slot_count = slot_count_.at(static_cast<size_t>(kind));
    if (slot_count == max_slot_counts_.at(static_cast<size_t>(kind))) {
      return kind == Kind::kUpload
                 ? Error(kMemoryFull, "other uploads hold the server's memory; try again later")
                 : Error(kQueueFull,
                         absl::StrFormat("the queue is full (it holds %d); try again later",
                                         slot_count - 1));
    }
    reservation.reset(new Reservation(*this, slot_count));
    ++slot_count;
    ++reservation_count_;
  }
  RETURN_IF_ERROR(reservation->Reserve(bytes));
  return reservation;
}

int64_t AdmissionController::GetReservationCount() const {
  const MutexLock lock(mutex_);
  return reservation_count_;
}

bool AdmissionController::WaitUntilIdle(absl::Duration timeout, const std::stop_token& stop_token) {
  // A longer timeout would overflow the clock's nanoseconds.
  constexpr absl::Duration kMaxTimeout = absl::Hours(1'000'000);
  const MutexLock lock(mutex_);
  return became_idle_.wait_for(
      mutex_, stop_token, absl::ToChronoNanoseconds(std::min(timeout, kMaxTimeout)),
      [this] ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return reservation_count_ == 0; });
}

AdmissionController::Reservation::~Reservation() {
  const MutexLock lock(controller_.mutex_);
  if (slot_count_ != nullptr) --*slot_count_;
  if (--controller_.reservation_count_ == 0) controller_.became_idle_.notify_all();
  SetReservedBytes(0);
}

absl::Status AdmissionController::Reservation::Reserve(int64_t bytes) {
  const MutexLock lock(controller_.mutex_);
  const int64_t limit = controller_.max_bytes_;
  if (bytes > limit) {
    return Error(kTooLarge,
                 absl::StrFormat("the call needs about %d MiB, and this server's --max-memory is "
                                 "%d; send a smaller image or a region",
                                 bytes >> 20, limit >> 20));
  }
  if (bytes > bytes_ && controller_.bytes_ - bytes_ + bytes > limit) {
    return Error(kMemoryFull, "other calls hold the server's memory; try again later");
  }
  SetReservedBytes(bytes);
  return absl::OkStatus();
}

void AdmissionController::Reservation::ReleaseSlot(int64_t bytes) {
  const MutexLock lock(controller_.mutex_);
  if (slot_count_ != nullptr) --*std::exchange(slot_count_, nullptr);
  SetReservedBytes(std::min(bytes, bytes_));
}

void AdmissionController::Reservation::SetReservedBytes(int64_t bytes) {
  controller_.bytes_ += bytes - std::exchange(bytes_, bytes);
  controller_.monitor_.OnReservationsChanged(controller_.reservation_count_, controller_.bytes_);
}

}  // namespace recon::scheduling
