// Runs the items of several tasks as one batch, and isolates one task's failure from the others.
#pragma once

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/scheduling/monitor.h"
#include "server/scheduling/task.h"

namespace recon::scheduling {

// Only the worker thread may use it.
class Batcher {
 public:
  struct Member {
    size_t candidate_index = 0;
    Task* task = nullptr;
    int64_t item_count = 0;
    std::stop_token stop_token;
    absl::Status status;
  };

  // The arguments must outlive the batcher.
  Batcher(Device& device, Monitor& monitor, const Clock& clock)
      : device_(device), monitor_(monitor), clock_(clock), capacity_(device.GetBatchCapacity()) {}

  // Returns the first candidate, and the later ones that have the same batch key and fit in the
  // batch capacity.
  std::vector<Member> Choose(std::span<Task* const> candidates) const;

  // Advances each member for a time slice, runs the items that are then ready, and advances their
  // tasks again. Sets the status of each member that fails. If the device runs out of memory, no
  // item is run, and later batches are smaller.
  void Run(std::span<Member> batch);

 private:
  void Advance(Member& member) const;
  void RunItems(std::span<Member* const> members);

  Device& device_;
  Monitor& monitor_;
  const Clock& clock_;
  int64_t capacity_;
  int64_t batches_since_out_of_memory_ = 0;
};

}  // namespace recon::scheduling
