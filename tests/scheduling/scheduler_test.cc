// The scheduler with fake tasks and a manual clock. The test acts as the worker.
#include "server/scheduling/scheduler.h"

#include <gmock/gmock.h>

#include <optional>

#include "absl/status/status_matchers.h"
#include "tests/support/value_or_throw.h"

namespace recon::scheduling {
namespace {

using absl::Milliseconds;
using absl_testing::StatusIs;
using testing::HasSubstr;

constexpr absl::Duration kIterationDuration = Milliseconds(10);
constexpr absl::Duration kItemDuration = Milliseconds(100);

// Each step has `iteration_count` iterations of host work, and then one item.
struct FakeTask final : Task {
  FakeTask(absl::Duration& now, int64_t step_count, int64_t iteration_count)
      : now(now), step_count(step_count), iteration_count(iteration_count) {}

  JobLabels GetLabels() const override { return {}; }
  TaskState GetState() const override {
    return {step, step_count, static_cast<double>(step), static_cast<double>(step_count)};
  }
  PendingItems GetPendingItems() const override {
    return {.is_ready = iteration == iteration_count && !has_run_item};
  }
  absl::Status Advance(const TimeSlice& slice) override {
    if (std::exchange(has_run_item, false)) {
      ++step;
      iteration = 0;
      return absl::OkStatus();
    }
    for (; iteration < iteration_count && !slice.ShouldYield(); ++iteration) {
      now += kIterationDuration;
      on_iteration();
    }
    return absl::OkStatus();
  }

  void OnQueued(const Queued& /*queued*/) override { Record("queued"); }
  void OnProgress(const Progress& /*progress*/) override { Record("progress"); }
  void OnDone(const absl::Status& final_status, const JobTimes& /*times*/) override {
    status = final_status;
    end_time = now;
    Record("done");
  }
  void Record(const std::string& event) {
    events.push_back(event);
    on_event(event);
  }

  absl::Duration& now;
  int64_t step_count;
  int64_t iteration_count;
  int64_t step = 0;
  int64_t iteration = 0;
  bool has_run_item = false;
  std::function<void()> on_iteration = [] {};
  std::function<void(const std::string&)> on_event = [](const std::string&) {};
  std::vector<std::string> events;
  absl::Status status = absl::UnknownError("not done");
  absl::Duration end_time = absl::InfiniteDuration();
};

struct FakeDevice final : Device {
  int64_t GetBatchCapacity() const override { return 1; }
  absl::Status RunBatch(std::span<const BatchEntry> batch) override {
    for (const BatchEntry& entry : batch) static_cast<FakeTask*>(entry.task)->has_run_item = true;
    now += kItemDuration;
    return absl::OkStatus();
  }
  absl::Status CheckHealth() override { return absl::OkStatus(); }

  absl::Duration now;
};

class SchedulerTest : public testing::Test {
 protected:
  std::shared_ptr<FakeTask> MakeFakeTask(int64_t step_count, int64_t iteration_count = 0) {
    return std::make_shared<FakeTask>(device_.now, step_count, iteration_count);
  }
  JobId Submit(const std::shared_ptr<FakeTask>& task) {
    const JobId id = GetValueOrThrow(scheduler_.Admit(task));
    scheduler_.Release(id);
    return id;
  }
  void RunUntilIdle() {
    while (scheduler_.RunNextBatch()) continue;
  }

  FakeDevice device_;
  Monitor monitor_;
  Scheduler scheduler_{
      device_, RuntimeEstimator(0.1), monitor_, {.clock = [this] { return device_.now; }}};
};

TEST_F(SchedulerTest, ShortJobIsNotDelayedByTwoLongSolves) {
  const auto first = MakeFakeTask(50, 1000);
  const auto second = MakeFakeTask(40, 1000);
  Submit(first);
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(scheduler_.RunNextBatch());
  Submit(second);
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(scheduler_.RunNextBatch());
  ASSERT_TRUE(first->iteration > 0 && second->iteration > 0);

  const absl::Duration submit_time = device_.now;
  const auto short_task = MakeFakeTask(4);
  Submit(short_task);
  RunUntilIdle();
  EXPECT_LE(short_task->end_time - submit_time, 4 * kItemDuration * 1.25 + Milliseconds(50));
  for (const auto& task : {first, second, short_task}) ABSL_EXPECT_OK(task->status);
}

TEST_F(SchedulerTest, RetryDelayIsShortIfAnyCallIsNotAScheduledJob) {
  Submit(MakeFakeTask(1000));
  EXPECT_GT(scheduler_.EstimateRetryDelay(/*call_count=*/1), absl::Minutes(1));
  EXPECT_EQ(scheduler_.EstimateRetryDelay(/*call_count=*/2), absl::Seconds(1));
}

TEST_F(SchedulerTest, EndInterruptsHostWorkAfterOneIteration) {
  const auto task = MakeFakeTask(1, 1000);
  const JobId id = Submit(task);
  task->on_iteration = [&] {
    if (task->iteration == 11) scheduler_.End(id, absl::CancelledError());
  };
  RunUntilIdle();
  EXPECT_EQ(task->status, absl::CancelledError());
  EXPECT_EQ(task->iteration, 12);
}

// It would deadlock if a notification ran under the scheduler's mutex.
TEST_F(SchedulerTest, NotificationsMayCallTheScheduler) {
  const auto first = MakeFakeTask(100);
  const auto second = MakeFakeTask(2);
  const JobId id = Submit(first);
  first->on_event = [&](const std::string& event) {
    if (event == "done") Submit(second);
    if (event == "progress" && first->step == 3) scheduler_.End(id, absl::CancelledError());
  };
  RunUntilIdle();
  EXPECT_EQ(first->status, absl::CancelledError());
  EXPECT_EQ(first->step, 3);
  EXPECT_THAT(second->events,
              testing::ElementsAre("queued", "progress", "progress", "progress", "done"));
}

TEST_F(SchedulerTest, JobThatADrainEndsDuringItsTimeSliceLeavesTheGraceToOthers) {
  const auto long_task = MakeFakeTask(1000, 1);
  const auto short_task = MakeFakeTask(10);
  Submit(long_task);
  long_task->on_iteration = [&] {
    Submit(short_task);
    scheduler_.Drain(Milliseconds(1200));
  };
  RunUntilIdle();
  EXPECT_THAT(long_task->status,
              StatusIs(absl::StatusCode::kUnavailable, HasSubstr("shutting down")));
  ABSL_EXPECT_OK(short_task->status);
}

TEST_F(SchedulerTest, TaskWithoutStepsEndsOnRelease) {
  const auto task = MakeFakeTask(0);
  const JobId id = GetValueOrThrow(scheduler_.Admit(task));
  EXPECT_THAT(task->status, StatusIs(absl::StatusCode::kUnknown, "not done"));
  scheduler_.Release(id);
  ABSL_EXPECT_OK(task->status);
  EXPECT_FALSE(scheduler_.RunNextBatch());
}

}  // namespace
}  // namespace recon::scheduling
