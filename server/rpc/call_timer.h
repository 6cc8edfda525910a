#pragma once

#include <grpcpp/alarm.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/time/clock.h"

namespace recon::rpc {

// Runs a callback on one of gRPC's threads after a delay. Its methods must not overlap each other,
// but the callback may call them.
class CallTimer {
 public:
  // Replaces any earlier callback.
  void Start(absl::Duration delay, std::function<void()> callback) {
    const std::lock_guard lock(state_->mutex);
    state_->callback = std::move(callback);
    alarm_.emplace().Set(absl::ToChronoTime(absl::Now() + delay),
                         [state = state_, generation = ++state_->generation](bool has_expired) {
                           const std::lock_guard lock(state->mutex);
                           if (!has_expired || generation != state->generation) return;
                           std::exchange(state->callback, nullptr)();
                         });
  }

  // Once it returns, the callback is not running and will not run.
  void Cancel() {
    const std::lock_guard lock(state_->mutex);
    ++state_->generation;
    state_->callback = nullptr;
    alarm_.reset();
  }

 private:
  struct State {
    std::recursive_mutex mutex;
    uint64_t generation = 0;
    std::function<void()> callback;
  };

  const std::shared_ptr<State> state_ = std::make_shared<State>();
  std::optional<grpc::Alarm> alarm_;
};

}  // namespace recon::rpc
