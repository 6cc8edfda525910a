// The reactor of one server-streaming call. Any thread may enqueue updates without blocking.
//
// An update is a function that runs on a thread pool only when the client is ready for the next
// message. A slow client therefore costs one pending update of each kind and no encoding time. It
// misses intermediate updates, but never a final message.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <stop_token>
#include <utility>

#include "absl/status/statusor.h"
#include "server/scheduling/mutex.h"
#include "server/serving/thread_pool.h"
#include "server/tensor/catch_as_status.h"

namespace recon::rpc {

enum class UpdateKind : std::uint8_t { kPlain, kPreview, kCheckpoint, kCheckpointPart };

// Tests substitute a fake for `Reactor`.
template <class Response, class Reactor>
class CoalescingWriteReactor final : public Reactor {
 public:
  using Update = std::function<Response()>;

  // The stream owns itself until gRPC calls OnDone. The caller must call Close, even after a
  // cancellation.
  static std::shared_ptr<CoalescingWriteReactor> Open(serving::ThreadPool& pool,
                                                      auto&... reactor_arguments) {
    std::shared_ptr<CoalescingWriteReactor> stream(
        new CoalescingWriteReactor(pool, reactor_arguments...));
    return stream->self_ = stream;
  }

  void SetThreadPool(serving::ThreadPool& pool) {
    const scheduling::MutexLock lock(mutex_);
    pool_ = &pool;
  }

  // Enqueues `update`, replacing any unsent update of the same `kind`, and returns whether there
  // was one. A preview also replaces an unsent plain update. A checkpoint part replaces nothing.
  bool EnqueueUpdate(Update update, UpdateKind kind = UpdateKind::kPlain) {
    const scheduling::MutexLock lock(mutex_);
    const bool replaced =
        kind != UpdateKind::kCheckpointPart &&
        std::erase_if(updates_, [&](auto& pending) { return pending.first == kind; }) > 0;
    if (kind == UpdateKind::kPreview) {
      std::erase_if(updates_, [](auto& pending) { return pending.first == UpdateKind::kPlain; });
    }
    updates_.emplace_back(kind, std::move(update));
    ScheduleWrite();
    return replaced;
  }

  // Sends `final_messages` and then finishes the call with `status`. EnqueueUpdate must not be
  // called afterwards. `keep_alive` is released when all messages have been written or the call has
  // been cancelled.
  void Close(grpc::Status status, std::deque<Response> final_messages = {},
             std::shared_ptr<void> keep_alive = {}) {
    const scheduling::MutexLock lock(mutex_);
    if (status.ok()) {
      std::erase_if(updates_,
                    [](auto& pending) { return pending.first == UpdateKind::kCheckpointPart; });
    }
    status_ = std::move(status);
    final_messages_ = std::move(final_messages);
    keep_alive_ = std::move(keep_alive);
    closed_ = true;
    ReleaseIfCancelled();
    ScheduleWrite();
  }

  // Runs `callback` when the call is cancelled, or immediately if it already has been.
  void SetCancelCallback(std::function<void()> callback) {
    {
      const scheduling::MutexLock lock(mutex_);
      if (!stop_source_.stop_requested()) {
        on_cancel_ = std::move(callback);
        return;
      }
    }
    callback();
  }

  // A stop is requested when the call is cancelled or a write fails.
  std::stop_token stop_token() const { return stop_source_.get_token(); }

 private:
  explicit CoalescingWriteReactor(serving::ThreadPool& pool, auto&... reactor_arguments)
      : Reactor(reactor_arguments...), pool_(&pool) {}

  void OnWriteDone(bool ok) override {
    Reactor::OnWriteDone(ok);
    if (!ok) OnCancel();
    const scheduling::MutexLock lock(mutex_);
    is_writing_ = false;
    ScheduleWrite();
  }

  void OnCancel() override {
    std::function<void()> callback;
    {
      const scheduling::MutexLock lock(mutex_);
      stop_source_.request_stop();
      ReleaseIfCancelled();
      callback = std::exchange(on_cancel_, nullptr);
    }
    if (callback) callback();
  }

  void OnDone() override {
    const std::shared_ptr<CoalescingWriteReactor> last_reference = std::move(self_);
  }

  // It does not wait for the current write, which a full TCP buffer can block long after that.
  void ReleaseIfCancelled() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!stop_source_.stop_requested()) return;
    updates_.clear();
    final_messages_.clear();
    keep_alive_.reset();
  }

  void ScheduleWrite() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!std::exchange(is_writing_, true))
      pool_->Submit([self = self_] { self->WriteNextMessage(); });
  }

  // Starts the next write, finishes the call, or becomes idle. OnWriteDone schedules the next
  // invocation, so at most one invocation or write is in progress.
  void WriteNextMessage() {
    mutex_.lock();
    ReleaseIfCancelled();
    if (!updates_.empty()) {
      Update update = std::move(updates_.front().second);
      updates_.pop_front();
      mutex_.unlock();
      auto response = tensor::CatchAsStatus([&]() -> absl::StatusOr<Response> { return update(); });
      update = nullptr;
      // Skip an update whose function throws.
      return response.ok() ? Write(*std::move(response)) : WriteNextMessage();
    }
    if (!final_messages_.empty()) {
      Response next = std::move(final_messages_.front());
      final_messages_.pop_front();
      mutex_.unlock();
      return Write(std::move(next));
    }
    is_writing_ = closed_;
    if (!closed_) return mutex_.unlock();
    keep_alive_.reset();
    const grpc::Status status = stop_source_.stop_requested() ? grpc::Status::CANCELLED : status_;
    mutex_.unlock();
    this->Finish(status);
  }

  void Write(Response message) {
    in_flight_ = std::move(message);
    this->StartWrite(&in_flight_);
  }

  std::shared_ptr<CoalescingWriteReactor> self_;
  Response in_flight_;  // Only WriteNextMessage uses it.

  std::stop_source stop_source_;

  scheduling::Mutex mutex_;
  serving::ThreadPool* pool_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<UpdateKind, Update>> updates_ ABSL_GUARDED_BY(mutex_);
  std::deque<Response> final_messages_ ABSL_GUARDED_BY(mutex_);
  grpc::Status status_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<void> keep_alive_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> on_cancel_ ABSL_GUARDED_BY(mutex_);
  bool is_writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace recon::rpc
