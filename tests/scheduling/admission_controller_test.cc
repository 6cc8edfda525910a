#include "server/scheduling/admission_controller.h"

#include "common/reasons.h"
#include "tests/support/testing.h"

namespace recon::scheduling {
namespace {

constexpr AdmissionController::Kind kJob = AdmissionController::Kind::kJob;

TEST(AdmissionControllerTest, SlotsArePerKindAndMemoryIsShared) {
  Monitor monitor;
  AdmissionController admission_controller(1, 100, monitor);
  auto job = GetValueOrThrow(admission_controller.AcquireReservation(kJob, 60));
  EXPECT_TRUE(HasReason(admission_controller.AcquireReservation(kJob, 1).status(), kQueueFull));
  EXPECT_TRUE(HasReason(
      admission_controller.AcquireReservation(AdmissionController::Kind::kSideCall, 41).status(),
      kMemoryFull));
  ABSL_EXPECT_OK(admission_controller.AcquireReservation(AdmissionController::Kind::kSideCall, 40));
  EXPECT_TRUE(HasReason(job->Reserve(101), kTooLarge));
  ABSL_EXPECT_OK(job->Reserve(100));
  job.reset();
  EXPECT_TRUE(admission_controller.WaitUntilIdle(absl::ZeroDuration()));
}

TEST(AdmissionControllerTest, ReleaseSlotFreesSlotAndRetainsMemory) {
  Monitor monitor;
  AdmissionController admission_controller(1, 100, monitor);
  const auto stalled = GetValueOrThrow(admission_controller.AcquireReservation(kJob, 90));
  stalled->ReleaseSlot(10);
  EXPECT_TRUE(HasReason(admission_controller.AcquireReservation(kJob, 91).status(), kMemoryFull));
  ABSL_EXPECT_OK(admission_controller.AcquireReservation(kJob, 90));
}

}  // namespace
}  // namespace recon::scheduling
