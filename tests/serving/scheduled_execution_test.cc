// The scheduler with real executions. The test acts as the worker, and only the prior advances the
// clock.
#include <deque>

#include "common/reasons.h"
#include "server/operators/identity.h"
#include "server/scheduling/scheduler.h"
#include "server/serving/job.h"
#include "server/tensor/image_ops.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::serving {
namespace {

using absl::Seconds;
using absl::StatusCode;
using absl_testing::StatusIs;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kTilePixels = 16 * 16;  // TimedPrior takes one second per tile of this size.

struct TimedPrior final : GaussianPrior {
  model::PriorShape shape() const override {
    model::PriorShape shape = GaussianPrior::shape();
    shape.is_compact = is_compact;
    return shape;
  }
  int64_t batch_pixels() const override { return capacity; }
  at::Tensor ComputeCondition(double t, const model::DenoiseTask& task) const override {
    TORCH_CHECK(!has_failed, "an illegal memory access");
    return GaussianPrior::ComputeCondition(t, task);
  }
  Prediction Predict(const Query& query) const override {
    batch_sizes.push_back(query.x.size(0));
    now += Seconds(static_cast<double>(query.x.numel()) / 3 / kTilePixels);
    before_call(query);
    Prediction prediction = GaussianPrior::Predict(query);
    if (std::ssize(batch_sizes) == infinite_batch_number) prediction.output[0][0][0][0] = INFINITY;
    if (!prediction.pullback) return prediction;
    prediction.pullback = [this, query, pullback = prediction.pullback](const at::Tensor& c) {
      before_call(query);
      return pullback(c);
    };
    return prediction;
  }

  int64_t capacity = 0, infinite_batch_number = -1;
  bool has_failed = false, is_compact = false;
  std::function<void(const Query&)> before_call = [](const Query&) {};
  mutable absl::Duration now;
  mutable std::vector<int64_t> batch_sizes;
};

struct JobSpec {
  int64_t steps = 4;
  int64_t width = 16;  // A width of 600 gives three tiles.
  solvers::SolverMethod solver = solvers::SdeditOptions{};
  absl::Duration timeout = absl::InfiniteDuration();
  std::shared_ptr<const operators::Operator> op = std::make_shared<operators::Identity>();
  std::optional<solvers::NoiseModel> noise_model;
};

class ScheduledExecutionTest : public testing::Test {
 protected:
  struct ObservedJob {
    scheduling::JobId id = 0;
    pipeline::JobRequest request;
    std::vector<scheduling::Queued> queued;
    std::vector<JobProgress> progress;
    std::vector<pipeline::Snapshot> snapshots;
    std::optional<absl::StatusOr<Outcome>> final_outcome;
    absl::Duration end_time;

    absl::StatusOr<Outcome> outcome() const {
      return final_outcome.value_or(absl::UnknownError("the job has not ended"));
    }
  };

  ScheduledExecutionTest() { Restart(); }

  void Restart(int64_t tiles_per_call = 0) {
    prior_ = {};
    prior_.capacity = tiles_per_call * static_cast<int64_t>(kTilePixels);
    scheduler_ = std::make_unique<scheduling::Scheduler>(
        *device_, scheduling::RuntimeEstimator(1 / kTilePixels), monitor_,
        scheduling::Scheduler::Options{.max_wait = Seconds(2000),
                                       .clock = [this] { return prior_.now; }});
  }

  absl::StatusOr<ObservedJob*> Admit(const JobSpec& spec) {
    ObservedJob& job = jobs_.emplace_back();
    job.request = {.y = 0.3 * at::randn({3, 16, spec.width}),
                   .op = spec.op,
                   .solver = {.method = spec.solver, .steps = spec.steps},
                   .seed = jobs_.size()};
    job.request.solver.noise_model = spec.noise_model;
    const auto id = scheduler_->Admit(
        MakeTask(
            {.execution = PrepareExecution(PlanOrThrow(job.request, prior_), prior_),
             .snapshot_every = Seconds(10),
             .on_queued = [&](const scheduling::Queued& queued) { job.queued.push_back(queued); },
             .on_progress = [&](const JobProgress& progress) { job.progress.push_back(progress); },
             .on_snapshot =
                 [&](const pipeline::Snapshot& snapshot) { job.snapshots.push_back(snapshot); },
             .on_done =
                 [&](const absl::StatusOr<Outcome>& outcome) {
                   EXPECT_FALSE(std::exchange(job.final_outcome, outcome).has_value());
                   job.end_time = prior_.now;
                 }}),
        spec.timeout);
    if (!id.ok()) return id.status();
    job.id = *id;
    return &job;
  }

  ObservedJob& Submit(const JobSpec& spec = {}) {
    ObservedJob& job = *GetValueOrThrow(Admit(spec));
    scheduler_->Release(job.id);
    return job;
  }

  void Run(int batch_count = INT_MAX) {
    while (batch_count-- > 0 && scheduler_->RunNextBatch()) continue;
  }
  void RunUntilEnd(const ObservedJob& job) {
    while (!job.final_outcome) ASSERT_TRUE(scheduler_->RunNextBatch());
  }

  static at::Tensor RunAlone(const ObservedJob& job) {
    const GaussianPrior prior;
    return RunPlan(PlanOrThrow(job.request, prior), prior);
  }
  static bool MatchesSoloRun(const ObservedJob& job) {
    return job.outcome().ok() && GetValueOrThrow(job.outcome()).image.Get().equal(RunAlone(job));
  }

  TimedPrior prior_;
  std::unique_ptr<scheduling::Device> device_ = MakeDevice(prior_);
  scheduling::Monitor monitor_;
  std::deque<ObservedJob> jobs_;
  std::unique_ptr<scheduling::Scheduler> scheduler_;
};

TEST_F(ScheduledExecutionTest, ShortestJobRunsFirstAndCpuBatchesHaveOneTile) {
  const ObservedJob &long_job = Submit({.steps = 9}), &medium_job = Submit({.steps = 5}),
                    &short_job = Submit({.steps = 2});
  EXPECT_EQ(short_job.queued.at(0).position, 1);
  Run();
  // A step takes one second. The long job is the oldest, so it also gets time slices 2 and 7.
  EXPECT_EQ(short_job.end_time, Seconds(2 + 1));
  EXPECT_EQ(medium_job.end_time, Seconds(2 + 5 + 2));
  EXPECT_EQ(long_job.end_time, Seconds(2 + 5 + 9));
  EXPECT_THAT(prior_.batch_sizes, testing::Each(1));
  EXPECT_TRUE(MatchesSoloRun(long_job) && MatchesSoloRun(medium_job) && MatchesSoloRun(short_job));
}

TEST_F(ScheduledExecutionTest, LongJobDelaysShortJobByAtMostAQuarterAsEstimated) {
  for (const JobSpec& spec : {JobSpec{.steps = 1000}, JobSpec{.steps = 6, .width = 5000}}) {
    Restart();
    Submit(spec);
    Run(3);
    const absl::Duration start = prior_.now;
    const ObservedJob& short_job = Submit({.steps = 200});
    RunUntilEnd(short_job);
    EXPECT_THAT(short_job.end_time - start,
                testing::AllOf(testing::Gt(Seconds(225)), testing::Le(Seconds(250))));
    EXPECT_EQ(short_job.progress.at(0).remaining_time, Seconds(250));
    EXPECT_EQ(GetValueOrThrow(short_job.outcome()).times.run_time, Seconds(200));
  }
}

TEST_F(ScheduledExecutionTest, OvertakenJobsShareRisesToHalfUnderContinuousLoad) {
  const ObservedJob& oldest = Submit({.steps = 40});
  const ObservedJob* latest = &Submit({.steps = 1});
  while (!oldest.final_outcome) {
    if (latest->final_outcome) latest = &Submit({.steps = 1});
    ASSERT_TRUE(scheduler_->RunNextBatch());
  }
  EXPECT_NEAR(absl::ToDoubleSeconds(oldest.end_time), 2.3 * 40, 8);
}

TEST_F(ScheduledExecutionTest, ShortJobPreemptsLongDataSolve) {
  struct SlowIdentity final : operators::Identity {
    tensor::Iterations IterateProximal(operators::ProximalProblem problem,
                                       at::Tensor& x) const override {
      for (int i = 0; i < 100; ++i) {
        on_iteration(i);
        co_yield {};
      }
      co_yield std::ranges::elements_of(operators::Identity::IterateProximal(problem, x));
    }
    std::function<void(int)> on_iteration;
  };
  const auto op = std::make_shared<SlowIdentity>();
  const ObservedJob &large = Submit(
                        {.steps = 2, .width = 600, .solver = solvers::AdmmOptions{}, .op = op}),
                    *short_job = nullptr;
  int iterations = 0;
  op->on_iteration = [&](int i) {
    prior_.now += Seconds(1);
    if (++iterations == 5) short_job = &Submit();
    if (i == 50) scheduler_->End(large.id, absl::CancelledError());
  };
  Run();
  EXPECT_EQ(short_job->end_time, Seconds(5 + 4));  // Five iterations, then its own four steps.
  EXPECT_TRUE(MatchesSoloRun(*short_job));
  EXPECT_THAT(large.outcome(), StatusIs(StatusCode::kCancelled));
  EXPECT_EQ(iterations, 51);
}

TEST_F(ScheduledExecutionTest, BatchesTilesWithEqualKeysAcrossJobsAndNoiseLevels) {
  Restart(3);
  Submit({.steps = 3});
  Run(1);
  Submit({.steps = 2, .solver = solvers::DiffpirOptions{}});
  Submit({.steps = 2, .width = 24});
  Submit({.steps = 3, .solver = solvers::DpsOptions{}});
  Submit({.steps = 3, .solver = solvers::DpsOptions{}});
  Run();
  EXPECT_THAT(prior_.batch_sizes, testing::UnorderedElementsAre(1, 2, 2, 1, 1, 2, 2, 2));
  EXPECT_TRUE(std::ranges::all_of(jobs_, MatchesSoloRun));
}

TEST_F(ScheduledExecutionTest, BatchesCameraDenoisingSeparatelyFromOtherTasks) {
  using enum solvers::NoiseModel;
  Restart(3);
  prior_.is_compact = true;
  for (const solvers::NoiseModel noise_model : {kCamera, kWhite, kCamera}) {
    Submit({.steps = 1, .solver = solvers::AdmmOptions{}, .noise_model = noise_model});
  }
  Run();
  EXPECT_THAT(prior_.batch_sizes, testing::UnorderedElementsAre(1, 2));
}

TEST_F(ScheduledExecutionTest, FailureOfAnyNetworkCallAffectsAtMostOneJob) {
  for (const int64_t capacity : {0, 40}) {
    int call_count = 0, failing_call_number = 0;
    do {
      Restart(capacity);
      jobs_.clear();
      call_count = 0;
      ++failing_call_number;
      prior_.before_call = [&](auto&) {
        TORCH_CHECK(++call_count != failing_call_number, "injected transient failure");
      };
      for (const solvers::SolverMethod& solver :
           std::vector<solvers::SolverMethod>{solvers::DpsOptions{}, solvers::DpsOptions{},
                                              solvers::AdmmOptions{}, solvers::DiffpirOptions{}})
        Submit({2, 16, solver});
      for (const solvers::SolverMethod& solver :
           std::vector<solvers::SolverMethod>{solvers::DpsOptions{}, solvers::SdeditOptions{}})
        Submit({2, 600, solver});
      Run();
      const auto correct_count = std::ranges::count_if(jobs_, MatchesSoloRun);
      const auto failed_count = std::ranges::count_if(
          jobs_, [](const ObservedJob& job) { return absl::IsInternal(job.outcome().status()); });
      EXPECT_EQ(correct_count + failed_count, 6) << failing_call_number;
      EXPECT_LE(failed_count, 1) << failing_call_number;
      if (capacity == 0) {
        EXPECT_EQ(failed_count, call_count >= failing_call_number) << failing_call_number;
      }
    } while (call_count >= failing_call_number);
    // The last run had no failure. In each of 2 steps, every batch takes a forward call, and a DPS
    // batch also a pullback. Unbatched, there are 5 DPS tiles and 5 others. Batched, there are at
    // least 3 DPS batches and 1 other.
    EXPECT_GE(call_count, capacity == 0 ? 2 * (2 * 5 + 5) : 2 * (2 * 3 + 1));
  }
}

TEST_F(ScheduledExecutionTest, FailingJobDoesNotAffectOtherJobsInBatch) {
  Restart(3);
  const ObservedJob &first = Submit(), &failing_job = Submit({.solver = solvers::DiffpirOptions{}}),
                    &last = Submit();
  prior_.before_call = [](const model::Prior::Query& query) {
    TORCH_CHECK(query.condition.max().item<double>() < 200, "too much noise");
  };
  Run();
  EXPECT_THAT(failing_job.outcome(), StatusIs(StatusCode::kInternal, HasSubstr("too much noise")));
  EXPECT_TRUE(MatchesSoloRun(first) && MatchesSoloRun(last));
}

TEST_F(ScheduledExecutionTest, InfiniteOutputIsDetectedBeforeClampAndFailsOnlyItsJob) {
  Restart(2);
  prior_.infinite_batch_number = 4;
  const ObservedJob &failing_job = Submit(), &healthy_job = Submit();
  Run();
  EXPECT_THAT(failing_job.outcome(),
              StatusIs(StatusCode::kInternal, HasSubstr("NaN or infinite at step 4")));
  EXPECT_TRUE(MatchesSoloRun(healthy_job));
}

TEST_F(ScheduledExecutionTest, OutOfMemoryReducesBatchSize) {
  Restart(8);
  prior_.before_call = [](const model::Prior::Query& query) {
    TORCH_CHECK_WITH(OutOfMemoryError, query.x.numel() <= 3 * 3 * kTilePixels, "out of memory");
  };
  for (int i = 0; i < 8; ++i) Submit({.steps = 1});
  Run();
  EXPECT_THAT(prior_.batch_sizes, ElementsAre(8, 4, 2, 2, 2, 2));
  EXPECT_TRUE(std::ranges::all_of(jobs_, MatchesSoloRun));
  const ObservedJob& too_large = Submit({.width = 64});
  Run();
  EXPECT_TRUE(HasReason(too_large.outcome().status(), kOutOfMemory));
}

TEST_F(ScheduledExecutionTest, DeviceFailureEndsAllJobsAndStopsAdmission) {
  Submit();
  Submit();
  Run(1);
  prior_.has_failed = true;
  Run();
  for (const ObservedJob& job : jobs_)
    EXPECT_TRUE(HasReason(job.outcome().status(), kDeviceFailed));
  EXPECT_THAT(Admit({}), StatusIs(StatusCode::kUnavailable, HasSubstr("illegal memory access")));
}

TEST_F(ScheduledExecutionTest, RejectsJobThatWouldExceedDeadlineOrMaxWait) {
  EXPECT_THAT(Admit({.steps = 100, .timeout = Seconds(50)}),
              StatusIs(StatusCode::kDeadlineExceeded, HasSubstr("would take about 100.0 s")));
  Submit({.steps = 2100, .timeout = Seconds(2100)});
  EXPECT_THAT(Admit({.steps = 2200, .timeout = Seconds(2500)}),
              StatusIs(StatusCode::kDeadlineExceeded, HasSubstr("would take about 4300.0 s")));
  const absl::Status rejection = Admit({.steps = 2200}).status();
  EXPECT_TRUE(HasReason(rejection, kWaitTooLong));
  EXPECT_EQ(RetryAfter(rejection), Seconds(100));
  EXPECT_TRUE(jobs_.back().queued.empty());
  ABSL_EXPECT_OK(Admit({.steps = 8, .timeout = Seconds(10)}));
}

TEST_F(ScheduledExecutionTest, RemainingTimeTracksSlowdownButAdmissionUsesMinimumEstimate) {
  prior_.before_call = [&](auto&) { prior_.now += Seconds(2); };
  const ObservedJob& job = Submit({.steps = 100});
  Run(50);
  EXPECT_NEAR(absl::ToDoubleSeconds(job.progress.back().remaining_time), 150, 1);
  ABSL_EXPECT_OK(Admit({.steps = 8, .timeout = Seconds(10)}));
}

TEST_F(ScheduledExecutionTest, CancelledJobEndsImmediatelyOrAfterCurrentBatch) {
  const ObservedJob &running = Submit({.width = 600}), &waiting = Submit({.width = 900});
  prior_.before_call = [&](auto&) {
    for (const ObservedJob* job : {&running, &waiting})
      scheduler_->End(job->id, absl::CancelledError());
    EXPECT_TRUE(waiting.final_outcome && !running.final_outcome);
  };
  Run();
  EXPECT_THAT(running.outcome(), StatusIs(StatusCode::kCancelled));
  EXPECT_EQ(prior_.batch_sizes.size(), 1);
}

TEST_F(ScheduledExecutionTest, HeldAndPreemptedJobsGetHeartbeatEverySecond) {
  const ObservedJob &held = *GetValueOrThrow(Admit({.steps = 1})),
                    &preempted = Submit({.steps = 50});
  Run(1);
  Submit();
  const size_t initial_progress_count = preempted.progress.size();
  Run(3);
  EXPECT_EQ(preempted.progress.size() - initial_progress_count, 3);
  EXPECT_EQ(held.queued.size(), 4);
  EXPECT_TRUE(held.progress.empty());
}

TEST_F(ScheduledExecutionTest, DrainFinishesJobsWithinGraceAndSnapshotsTheOthers) {
  const ObservedJob& long_job = Submit({.steps = 100});
  Run(25);
  const ObservedJob &short_job = Submit({.steps = 8}), &unstarted = Submit({.steps = 9});
  scheduler_->Drain(Seconds(10));
  EXPECT_TRUE(HasReason(long_job.outcome().status(), kShuttingDown));
  EXPECT_TRUE(unstarted.final_outcome && unstarted.snapshots.empty());
  EXPECT_THAT(Admit({}), StatusIs(StatusCode::kUnavailable, HasSubstr("shutting down")));
  Run();
  EXPECT_TRUE(MatchesSoloRun(short_job));

  const auto has_step = [](int64_t step) {
    return testing::Field(&pipeline::Snapshot::step, step);
  };
  ASSERT_THAT(long_job.snapshots, ElementsAre(has_step(10), has_step(20), has_step(25)));
  const auto resumed = PrepareExecution(PlanOrThrow(long_job.request, prior_), prior_);
  GetValueOrThrow(resumed->Resume(long_job.snapshots.back()));
  GetValueOrThrow(resumed->Finish());
  EXPECT_TRUE(resumed->RenderImage().equal(RunAlone(long_job)));
}

TEST_F(ScheduledExecutionTest, DrainEndsJobSlowerThanEstimatedWithinGrace) {
  const ObservedJob& job = Submit({.steps = 9});
  scheduler_->Drain(Seconds(10));
  prior_.before_call = [&](auto&) { prior_.now += Seconds(2); };
  Run();
  EXPECT_TRUE(HasReason(job.outcome().status(), kShuttingDown));
  EXPECT_LE(job.end_time, Seconds(10));
}

}  // namespace
}  // namespace recon::serving
