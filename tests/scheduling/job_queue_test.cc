#include "server/scheduling/job_queue.h"

#include <gmock/gmock.h>

#include <array>

namespace recon::scheduling {
namespace {

using absl::Seconds;
using testing::ElementsAre;
using testing::FieldsAre;

// Returns a queue of released jobs with the IDs 1, 2, ... A unit of work takes one second.
JobQueue MakeQueue(const std::vector<double>& work_by_job) {
  JobQueue queue{RuntimeEstimator(1)};
  JobId id = 0;
  for (const double work : work_by_job) {
    queue.Add(++id, {work, 1});
    queue.Release(id);
  }
  return queue;
}

void RunOneUnit(JobQueue& queue, JobId id) {
  queue.RecordUsage(std::array{JobQueue::Usage{id, 1}}, Seconds(1));
}

TEST(JobQueueTest, OrdersByRemainingWorkAndThenByArrival) {
  EXPECT_THAT(MakeQueue({30, 10, 20, 10}).GetRunOrder(), ElementsAre(2, 4, 3, 1));
}

TEST(JobQueueTest, HeldJobCountsInTheScheduleButDoesNotRun) {
  JobQueue queue = MakeQueue({100});
  queue.Add(2, {8, 1});
  EXPECT_THAT(queue.GetRunOrder(), ElementsAre(1));
  EXPECT_THAT(queue.EstimateSchedule(), ElementsAre(FieldsAre(2, Seconds(0), Seconds(10)),
                                                    FieldsAre(1, Seconds(0), Seconds(108))));
}

TEST(JobQueueTest, OldestJobGetsEveryFifthTimeSlice) {
  JobQueue queue = MakeQueue({1000, 100});
  RunOneUnit(queue, 1);
  std::vector<JobId> order;
  for (int i = 0; i < 10; ++i) RunOneUnit(queue, order.emplace_back(queue.GetRunOrder().front()));
  EXPECT_THAT(order, ElementsAre(2, 2, 2, 2, 1, 2, 2, 2, 2, 1));
}

TEST(JobQueueTest, JobThatAStreamOfShorterJobsOvertakesFinishesWithinThreeTimesItsDuration) {
  JobQueue queue = MakeQueue({1e6, 20});
  RunOneUnit(queue, 1);
  int slice_count = 0;
  for (JobId next_id = 3, remaining = 20; remaining > 0 && slice_count < 1000;
       ++slice_count, ++next_id) {
    queue.Add(next_id, {0.5, 1});
    queue.Release(next_id);
    const JobId id = queue.GetRunOrder().front();
    RunOneUnit(queue, id);
    remaining -= id == 2 ? 1 : 0;
    queue.Remove(next_id);
  }
  EXPECT_LE(slice_count, 60);
}

TEST(JobQueueTest, WaitBehindEarlierJobsRaisesTheShareAgainstLaterOnes) {
  JobQueue queue = MakeQueue({8, 10});
  for (int i = 0; i < 8; ++i) RunOneUnit(queue, 1);
  queue.Remove(1);
  queue.Add(3, {5, 1});
  queue.Release(3);
  RunOneUnit(queue, 3);
  RunOneUnit(queue, 2);
  RunOneUnit(queue, 3);  // Job 2 has now waited 10 s, with 9 s of work left.
  EXPECT_EQ(queue.GetRunOrder().front(), 2);
}

TEST(JobQueueTest, AgedJobsTakeAtMostThreeFifthsOfTheTime) {
  JobQueue queue = MakeQueue({3, 3, 3, 3, 3, 3, 1});
  int newest_count = 0;
  for (int i = 0; i < 200; ++i) {
    const JobId id = queue.GetRunOrder().front();
    queue.RecordUsage(std::array{JobQueue::Usage{id, 0}}, Seconds(1));
    newest_count += id == 7 ? 1 : 0;
  }
  EXPECT_THAT(newest_count, testing::AllOf(testing::Ge(80), testing::Le(100)));
}

TEST(JobQueueTest, QueuedLongJobsDoNotEachDelayAShortJob) {
  JobQueue queue = MakeQueue({1000, 1000, 1000, 1000, 1000, 4});
  RunOneUnit(queue, 1);
  std::vector<JobId> order;
  for (int i = 0; i < 4; ++i) RunOneUnit(queue, order.emplace_back(queue.GetRunOrder().front()));
  EXPECT_THAT(order, testing::Each(6));
}

}  // namespace
}  // namespace recon::scheduling
