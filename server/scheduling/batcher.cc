#include "server/scheduling/batcher.h"

#include <algorithm>
#include <array>

#include "common/reasons.h"

namespace recon::scheduling {
namespace {

// The maximum time for which one task's host work delays the other tasks, excluding its last
// iteration.
constexpr absl::Duration kTimeSliceDuration = absl::Milliseconds(50);
// After this many batches, the jobs that exhausted the memory have probably ended.
constexpr int64_t kBatchesBeforeGrowing = 1000;

}  // namespace

std::vector<Batcher::Member> Batcher::Choose(std::span<Task* const> candidates) const {
  const PendingItems first = candidates.front()->GetPendingItems();
  int64_t free_count = std::max<int64_t>(capacity_ / first.item_size, 1);
  std::vector<Member> batch;
  for (size_t i = 0; i < candidates.size() && free_count > 0; ++i) {
    const PendingItems items = candidates[i]->GetPendingItems();
    if (items.batch_key != first.batch_key) continue;
    batch.push_back({i, candidates[i], std::min(items.count, free_count)});
    free_count -= batch.back().item_count;
  }
  return batch;
}

void Batcher::Run(std::span<Member> batch) {
  std::vector<Member*> ready;
  for (Member& member : batch) {
    Advance(member);
    if (member.status.ok() && member.task->GetPendingItems().is_ready) ready.push_back(&member);
  }
  if (!ready.empty()) RunItems(ready);
  for (Member* member : ready) Advance(*member);
}

void Batcher::Advance(Member& member) const {
  if (!member.status.ok()) return;
  member.status = member.task->Advance({clock_, clock_() + kTimeSliceDuration, member.stop_token});
}

void Batcher::RunItems(std::span<Member* const> members) {
  std::vector<Device::BatchEntry> entries;
  int64_t item_count = 0;
  for (const Member* member : members) {
    entries.push_back({member->task, member->item_count});
    item_count += member->item_count;
  }
  const auto sum_work = [&] {
    double sum = 0;
    for (const Member* member : members) sum += member->task->GetState().work_done;
    return sum;
  };
  const int64_t item_size = members[0]->task->GetPendingItems().item_size;
  const double work_before = sum_work();
  const absl::Duration start_time = clock_();
  const absl::Status status = device_.RunBatch(entries);
  if (status.ok()) {
    monitor_.OnBatch(item_count, sum_work() - work_before, clock_() - start_time);
    if (++batches_since_out_of_memory_ % kBatchesBeforeGrowing == 0) {
      capacity_ = std::min(2 * capacity_, device_.GetBatchCapacity());
    }
  } else if (HasReason(status, kOutOfMemory) && item_count > 1) {
    capacity_ = item_count / 2 * item_size;
    batches_since_out_of_memory_ = 0;
  } else if (members.size() == 1) {
    members[0]->status = status;
  } else {
    // Retry each task separately, so that only a task that also fails alone gets the error.
    for (Member* member : members) {
      member->item_count = 1;
      if (member->task->GetPendingItems().is_ready) RunItems(std::array{member});
    }
  }
}

}  // namespace recon::scheduling
