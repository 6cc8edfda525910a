#include "server/serving/thread_pool.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace recon::serving {

ThreadPool::ThreadPool(size_t max_thread_count, const std::function<void()>& initialize_thread)
    : spawner_([=, this](const std::stop_token& stop_token) {
        std::vector<std::jthread> threads;
        const auto needs_thread = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
          return threads.size() < std::min(unfinished_count_, max_thread_count);
        };
        const scheduling::MutexLock lock(mutex_);  // It is released before the threads are joined.
        while (load_changed_.wait(mutex_, stop_token, needs_thread)) {
          threads.emplace_back([&](const std::stop_token& thread_stop_token) {
            initialize_thread();
            RunTasks(thread_stop_token);
          });
        }
      }) {}

void ThreadPool::RunTasks(const std::stop_token& stop_token) {
  while (std::move_only_function<void()> task = WaitForTask(stop_token)) {
    task();
    task = nullptr;
    const scheduling::MutexLock lock(mutex_);
    if (--unfinished_count_ == 0) became_idle_.notify_all();
  }
}

void ThreadPool::Submit(std::move_only_function<void()> task) {
  const scheduling::MutexLock lock(mutex_);
  tasks_.push_back(std::move(task));
  ++unfinished_count_;
  task_queued_.notify_one();
  load_changed_.notify_one();
}

bool ThreadPool::WaitUntilIdle() {
  const scheduling::MutexLock lock(mutex_);
  const bool was_busy = unfinished_count_ > 0;
  while (unfinished_count_ > 0) became_idle_.wait(mutex_);
  return was_busy;
}

std::move_only_function<void()> ThreadPool::WaitForTask(const std::stop_token& stop_token) {
  const scheduling::MutexLock lock(mutex_);
  const auto has_task = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return !tasks_.empty(); };
  if (!task_queued_.wait(mutex_, stop_token, has_task)) return nullptr;
  std::move_only_function<void()> task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

}  // namespace recon::serving
