#pragma once

#include <ATen/Parallel.h>
#include <omp.h>

// From mkl_service.h, which LibTorch's package does not install.
extern "C" int MKL_Set_Num_Threads_Local(int count);  // NOLINT(readability-identifier-naming)

namespace recon::tensor {

// Makes ATen's operations on the calling thread serial. An OpenMP team for each auxiliary thread
// would spin on the cores that the network needs.
inline void DisableIntraOpParallelism() {
  // The first use of ATen on a thread resets its thread count. This program and LibTorch have
  // separate flags for that, and each of these calls sets one.
  at::internal::lazy_init_num_threads();
  at::get_num_threads();
  omp_set_num_threads(1);
  MKL_Set_Num_Threads_Local(1);
}

}  // namespace recon::tensor
