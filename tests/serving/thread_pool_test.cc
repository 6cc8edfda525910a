#include "server/serving/thread_pool.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <memory>

#include "server/serving/request_thread_pools.h"
#include "server/tensor/parallelism.h"

namespace recon::serving {
namespace {

TEST(ThreadPoolTest, IntraOpParallelismStaysDisabledAfterTheFirstOperation) {
  ThreadPool pool(1, tensor::DisableIntraOpParallelism);
  pool.Submit([] {
    at::ones({512, 512}).sum();
    EXPECT_EQ(at::get_num_threads(), 1);
    EXPECT_EQ(MKL_Set_Num_Threads_Local(1), 1);  // It returns the previous count.
  });
}

TEST(ThreadPoolTest, OneThreadRunsTasksInOrderAndTheDestructorRunsTheRest) {
  std::vector<int> order;
  {
    ThreadPool pool(1, [&] { order.push_back(-1); });
    for (int i = 0; i < 3; ++i) pool.Submit([&order, i] { order.push_back(i); });
  }
  EXPECT_THAT(order, testing::ElementsAre(-1, 0, 1, 2));
}

TEST(ThreadPoolTest, WaitUntilIdleCoversConcurrentAndNestedTasksAndTheirCaptures) {
  ThreadPool pool(3);
  std::latch all_started(3);
  const auto count = std::make_shared<std::atomic<int>>();
  for (int i = 0; i < 3; ++i) {
    pool.Submit([&, count] {
      all_started.arrive_and_wait();
      pool.Submit([count] { ++*count; });
    });
  }
  pool.WaitUntilIdle();
  EXPECT_EQ(*count, 3);
  EXPECT_EQ(count.use_count(), 1);
}

TEST(RequestThreadPoolsTest, NoTaskWaitsForLongTasks) {
  RequestThreadPools pools;
  constexpr int kLongTaskCount = 40;
  std::latch all_started(kLongTaskCount + 1);
  const auto wait_for_others = [&] { all_started.arrive_and_wait(); };
  for (int i = 0; i < kLongTaskCount; ++i) pools.long_tasks().Submit(wait_for_others);
  pools.short_tasks().Submit(wait_for_others);
  pools.WaitUntilIdle();
  EXPECT_TRUE(all_started.try_wait());
}

}  // namespace
}  // namespace recon::serving
