// Stubs that replace this directory's sources in a build without CUDA.
#include "server/kernels/cuda/cuda_kernels.h"

namespace recon::kernels {

bool HasCudaKernels() { return false; }

std::shared_ptr<const Kernels> MakeCudaKernels(CudaConvolutions /*convolutions*/) {
  TORCH_CHECK(false, "this build has no CUDA");
}

}  // namespace recon::kernels
