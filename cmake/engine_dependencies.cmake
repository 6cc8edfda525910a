recon_import(libtorch ATen/ATen.h torch_cpu c10)
# No symbol of libtorch.so is used, but loading it registers the CUDA operations.
find_library(torch_LIBRARY torch REQUIRED)
target_link_libraries(libtorch INTERFACE
  "-Wl,--push-state,--no-as-needed,${torch_LIBRARY},--pop-state")

find_package(OpenCV CONFIG REQUIRED COMPONENTS core imgproc)

# The CUDA kernels are built whenever LibTorch has CUDA.
find_library(torch_cuda_LIBRARY torch_cuda)
if(torch_cuda_LIBRARY)
  enable_language(CUDA)
  find_package(CUDAToolkit 13 REQUIRED)
  # nvcc's host compiler is an older GCC, whose libraries must stay out of the link.
  list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES INCLUDE REGEX "/targets/")
  recon_import(libtorch_cuda c10/cuda/CUDAStream.h c10_cuda)
endif()
