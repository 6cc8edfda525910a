// Memory for the CPU kernels. It is allocated from the system once, in huge pages, and then reused:
// faulting in new pages for every feature map would cost as much as computing it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace recon::kernels::cpu {

// Returns uninitialised, cache-line-aligned memory, which is freed with its last reference.
// Thread-safe.
std::shared_ptr<void> AllocateWorkspace(size_t bytes);

// Temporary arrays for the calling thread, valid for the lifetime of the Scratch. They come from a
// thread-local stack, so they are already in the thread's cache. Only a thread's most recently
// constructed Scratch may call Allocate.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T>
  T* Allocate(int64_t count) {
    return static_cast<T*>(AllocateBytes(count * sizeof(T)));
  }

 private:
  void* AllocateBytes(size_t bytes);

  size_t initial_used_bytes_;
  std::vector<std::shared_ptr<void>> overflow_;
};

}  // namespace recon::kernels::cpu
