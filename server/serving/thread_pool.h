#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <thread>

#include "server/scheduling/mutex.h"

namespace recon::serving {

// Runs tasks in the order of submission, on threads that it starts as needed. Thread-safe. Tasks
// must not throw. The destructor runs those that are still queued.
class ThreadPool {
 public:
  static constexpr size_t kUnbounded = SIZE_MAX;

  // Each thread calls `initialize_thread` before its first task. The threads inherit the priority
  // of the caller of this constructor.
  explicit ThreadPool(
      size_t max_thread_count, const std::function<void()>& initialize_thread = [] {});

  void Submit(std::move_only_function<void()> task);
  // Blocks until every task has run and been destroyed. Returns whether there was any.
  bool WaitUntilIdle();

 private:
  void RunTasks(const std::stop_token& stop_token);
  // Returns an empty function once a stop is requested and no task is queued.
  std::move_only_function<void()> WaitForTask(const std::stop_token& stop_token);

  scheduling::Mutex mutex_;
  std::condition_variable_any task_queued_;
  std::condition_variable_any load_changed_;
  std::condition_variable_any became_idle_;
  std::deque<std::move_only_function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::jthread spawner_;  // It owns the other threads. Last, so that they are joined first.
};

}  // namespace recon::serving
