#include "server/kernels/cpu/workspace.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <map>
#include <new>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"

namespace recon::kernels::cpu {
namespace {

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kRegionBytes = size_t{1} << 30;  // Virtual size; only touched pages are resident.
constexpr size_t kStackBytes = size_t{8} << 20;

size_t AlignUp(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) & ~(alignment - 1);
}

// A first-fit allocator, which keeps the resident page count low for any sequence of sizes.
class Arena {
 public:
  char* Allocate(size_t bytes) {
    const absl::MutexLock lock(mutex_);
    for (FreeList& free_list : regions_) {
      const auto free_block =
          std::ranges::find_if(free_list, [&](auto& block) { return block.second >= bytes; });
      if (free_block == free_list.end()) continue;
      const auto [start, size] = *free_block;
      free_list.erase(free_block);
      if (size > bytes) free_list.emplace(start + bytes, size - bytes);
      return start;
    }
    const size_t size = std::max(kRegionBytes, AlignUp(bytes, kHugePageBytes));
    auto* start = static_cast<char*>(std::aligned_alloc(kHugePageBytes, size));
    if (start == nullptr) throw std::bad_alloc();
    madvise(start, size, MADV_HUGEPAGE);
    region_indices_.emplace(start, regions_.size());
    regions_.push_back({{start + bytes, size - bytes}});
    return start;
  }

  void Free(char* start, size_t bytes) {
    const absl::MutexLock lock(mutex_);
    FreeList& free_list = regions_[std::prev(region_indices_.upper_bound(start))->second];
    if (const auto next = free_list.extract(start + bytes)) bytes += next.mapped();
    const auto free_block = free_list.emplace(start, bytes).first;
    if (free_block == free_list.begin()) return;
    if (auto& [previous_start, size] = *std::prev(free_block); previous_start + size == start) {
      size += bytes;
      free_list.erase(free_block);
    }
  }

 private:
  using FreeList = std::map<char*, size_t>;

  absl::Mutex mutex_;
  std::vector<FreeList> regions_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  std::map<char*, size_t> region_indices_
      ABSL_GUARDED_BY(mutex_);  // Start address -> region index.
};

Arena& GetArena() {
  static absl::NoDestructor<Arena> arena;
  return *arena;
}

struct Stack {
  std::shared_ptr<void> memory = AllocateWorkspace(kStackBytes);
  size_t used_bytes = 0;
};

Stack& GetThreadStack() {
  thread_local Stack stack;
  return stack;
}

}  // namespace

std::shared_ptr<void> AllocateWorkspace(size_t bytes) {
  bytes = AlignUp(std::max<size_t>(bytes, 1), kCacheLineBytes);
  return {GetArena().Allocate(bytes), [bytes](char* start) { GetArena().Free(start, bytes); }};
}

Scratch::Scratch() : initial_used_bytes_(GetThreadStack().used_bytes) {}
Scratch::~Scratch() { GetThreadStack().used_bytes = initial_used_bytes_; }

void* Scratch::AllocateBytes(size_t bytes) {
  Stack& stack = GetThreadStack();
  if (stack.used_bytes + bytes > kStackBytes) {
    return overflow_.emplace_back(AllocateWorkspace(bytes)).get();
  }
  void* start = static_cast<char*>(stack.memory.get()) + stack.used_bytes;
  stack.used_bytes += AlignUp(bytes, kCacheLineBytes);
  return start;
}

}  // namespace recon::kernels::cpu
