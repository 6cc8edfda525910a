#include "server/kernels/cpu/huge_pages.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

namespace recon::kernels {
namespace {

// LibTorch can enable huge pages through an environment variable, but that also pads every small
// tensor to a page.
class HugePageAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    constexpr size_t kPageBytes = 4096, kMinHugeAllocationBytes = 8 << 20;
    c10::DataPtr memory = default_allocator_.allocate(bytes);
    if (bytes >= kMinHugeAllocationBytes) {
      char* start = static_cast<char*>(memory.get());
      madvise(start - reinterpret_cast<uintptr_t>(start) % kPageBytes, bytes, MADV_HUGEPAGE);
    }
    return memory;
  }
  c10::DeleterFnPtr raw_deleter() const override { return default_allocator_.raw_deleter(); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  c10::Allocator& default_allocator_ = *c10::GetDefaultCPUAllocator();
};

}  // namespace

void UseHugePages() {
  static auto* const allocator = new HugePageAllocator;
  c10::SetCPUAllocator(allocator);
}

}  // namespace recon::kernels
