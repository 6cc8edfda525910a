#include "server/rpc/coalescing_write_reactor.h"

#include <condition_variable>
#include <random>
#include <thread>

#include "tests/support/testing.h"

namespace recon::rpc {
namespace {

// Checks gRPC's reactor contract: one write at a time, and one Finish with no write outstanding.
class FakeWriteReactor {
 public:
  virtual ~FakeWriteReactor() = default;
  virtual void OnWriteDone(bool /*ok*/) {}
  virtual void OnCancel() = 0;
  virtual void OnDone() = 0;

  void StartWrite(const int* message) {
    const std::lock_guard lock(mutex_);
    EXPECT_FALSE(std::exchange(pending_write_, message) || finished_);
    changed_.notify_all();
  }
  void Finish(const grpc::Status& status) {
    const std::lock_guard lock(mutex_);
    EXPECT_FALSE(std::exchange(finished_, true) || pending_write_);
    code = status.error_code();
    changed_.notify_all();
  }

  void WaitForWrite() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return pending_write_ || finished_; });
  }
  // Simulates a client that cancels the call after `cancel_after_count` messages.
  std::vector<int> ReadMessages(size_t cancel_after_count = SIZE_MAX) {
    std::vector<int> messages;
    while (true) {
      if (messages.size() == cancel_after_count) OnCancel();
      WaitForWrite();
      std::unique_lock lock(mutex_);
      if (finished_) break;
      messages.push_back(*std::exchange(pending_write_, nullptr));
      lock.unlock();
      OnWriteDone(messages.size() <= cancel_after_count);
    }
    OnDone();
    return messages;
  }

  grpc::StatusCode code = grpc::UNKNOWN;

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  const int* pending_write_ = nullptr;
  bool finished_ = false;
};

using IntStream = CoalescingWriteReactor<int, FakeWriteReactor>;

TEST(CoalescingWriteReactorTest, StalledClientGetsLatestUpdatesAndAllFinalMessages) {
  serving::ThreadPool pool(2);
  const auto stream = IntStream::Open(pool);
  stream->EnqueueUpdate([] { return 0; });
  stream->WaitForWrite();
  std::atomic<int> built_count = 0;
  int dropped_count = 0;
  for (int i = 1; i <= 100; ++i) {
    dropped_count +=
        stream->EnqueueUpdate([&, i] { return ++built_count, 1000 + i; }, UpdateKind::kPreview) ? 1
                                                                                                : 0;
    stream->EnqueueUpdate([&, i] { return ++built_count, 2000 + i; }, UpdateKind::kCheckpoint);
    stream->EnqueueUpdate([&, i] { return ++built_count, i; });
  }
  auto keep_alive = std::make_shared<int>();
  const std::weak_ptr<int> weak_keep_alive = keep_alive;
  stream->Close(grpc::Status::OK, {-1, -2}, std::move(keep_alive));
  EXPECT_FALSE(weak_keep_alive.expired());
  EXPECT_THAT(stream->ReadMessages(), testing::ElementsAre(0, 1100, 2100, 100, -1, -2));
  EXPECT_EQ(built_count, 3);
  EXPECT_EQ(dropped_count, 99);
  EXPECT_TRUE(weak_keep_alive.expired());
}

TEST(CoalescingWriteReactorTest, FollowsReactorContractWhenCancelledAtAnyPoint) {
  serving::ThreadPool pool(2), other_pool(2);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): to be repeatable.
  std::vector<std::weak_ptr<IntStream>> streams;
  for (int round = 0; round < 500; ++round) {
    const auto stream = IntStream::Open(pool);
    streams.push_back(stream);
    std::atomic<int> cancel_count = 0;
    std::jthread producer([&] {
      stream->SetCancelCallback([&] { ++cancel_count; });
      for (int i = 0; i < 30; ++i) {
        if (i == 9) stream->SetThreadPool(other_pool);
        stream->EnqueueUpdate([i] { return i % 7 == 0 ? throw std::bad_alloc() : i; },
                              static_cast<UpdateKind>(i % 3));
      }
      stream->Close(grpc::Status::OK, {30, 31});
    });
    const size_t cancel_after_count = random() % 12;
    const std::vector<int> messages = stream->ReadMessages(cancel_after_count);
    producer.join();
    EXPECT_TRUE(std::ranges::is_sorted(messages));
    EXPECT_EQ(cancel_count, messages.size() >= cancel_after_count);
    if (stream->code == grpc::OK) {
      EXPECT_EQ(messages.back(), 31);
    }
  }
  pool.WaitUntilIdle();
  other_pool.WaitUntilIdle();
  EXPECT_TRUE(std::ranges::all_of(streams, &std::weak_ptr<IntStream>::expired));
}

}  // namespace
}  // namespace recon::rpc
