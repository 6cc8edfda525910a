#pragma once

namespace recon::kernels {

// Makes LibTorch request huge pages for large tensors. Each is newly mapped, and faulting it in
// with small pages costs more than the arithmetic on it. Call this before starting any thread.
void UseHugePages();

}  // namespace recon::kernels
