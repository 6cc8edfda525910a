#include "server/serving/worker.h"

#include <future>
#include <random>

#include "server/operators/identity.h"
#include "server/scheduling/admission_controller.h"
#include "server/serving/job.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::serving {
namespace {

using absl_testing::StatusIs;

TEST(WorkerTest, EveryJobEndsOnceUnderConcurrentCancelAndDrain) {
  const GaussianPrior prior;
  scheduling::Monitor monitor;
  scheduling::AdmissionController admission_controller(5, INT64_MAX, monitor);
  const auto worker = GetValueOrThrow(Worker::Start(prior, monitor));
  scheduling::Scheduler& scheduler = worker->scheduler();
  const pipeline::JobRequest request{.y = at::rand({3, 8, 8}),
                                     .op = std::make_shared<operators::Identity>(),
                                     .solver = {solvers::DiffpirOptions{}}};
  const at::Tensor expected_image = RunPlan(PlanOrThrow(request, prior), prior);
  std::atomic<int> success_count = 0;

  const auto run_client = [&](int seed) {
    std::mt19937 random(seed);
    while (scheduler.closed().ok()) {
      const auto reservation =
          admission_controller.AcquireReservation(scheduling::AdmissionController::Kind::kJob, 1);
      if (!reservation.ok()) {
        std::this_thread::yield();
        continue;
      }
      const auto promise = std::make_shared<std::promise<absl::StatusOr<Outcome>>>();
      auto future = promise->get_future();
      const auto id = scheduler.Admit(
          MakeTask({.execution = PrepareExecution(PlanOrThrow(request, prior), prior),
                    .preview_every = 3,
                    .snapshot_every = absl::ZeroDuration(),
                    .on_done = [promise](const auto& outcome) { promise->set_value(outcome); }}));
      if (!id.ok()) continue;
      if (random() % 8 == 0) scheduler.End(*id, absl::CancelledError());
      scheduler.Release(*id);
      if (random() % 3 == 0) scheduler.End(*id, absl::CancelledError());
      const absl::StatusOr<Outcome> outcome = future.get();
      (*reservation)->ReleaseSlot(0);
      if (!outcome.ok()) {
        EXPECT_THAT(outcome.status(), StatusIs(testing::AnyOf(absl::StatusCode::kCancelled,
                                                              absl::StatusCode::kUnavailable)));
        continue;
      }
      EXPECT_TRUE(outcome->image.Get().equal(expected_image));
      if (++success_count == 100) scheduler.Drain(absl::Milliseconds(2));
    }
  };
  std::vector<std::jthread> clients(6);
  for (int i = 0; i < std::ssize(clients); ++i) clients[i] = std::jthread(run_client, i);
  clients.clear();
  EXPECT_TRUE(admission_controller.WaitUntilIdle(absl::ZeroDuration()));
}

}  // namespace
}  // namespace recon::serving
