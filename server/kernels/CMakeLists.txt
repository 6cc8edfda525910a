add_subdirectory(cuda)
recon_library(kernels ATEN
  SOURCES reference.cc
  LINKS recon_cuda_kernels recon_tensor)
add_subdirectory(cpu)
