// Fuzzes the kernel text parser. An accepted kernel must have height * width values and no side
// above kMaxKernelSide.
#include "common/image/kernel_text.h"
#include "common/limits.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::StatusOr<recon::Pixels> kernel = recon::ParseKernelText({data, size});
  if (kernel.ok() && (std::ssize(kernel->values) != kernel->height * kernel->width ||
                      std::max(kernel->height, kernel->width) > recon::kMaxKernelSide)) {
    __builtin_trap();
  }
  return 0;
}
