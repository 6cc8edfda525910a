if(NOT torch_cuda_LIBRARY)
  recon_library(cuda_kernels ATEN SOURCES absent.cc LINKS recon_tensor)
  return()
endif()

# Later processors compile Ampere's code when they load it. The fused kernel is for Hopper alone.
recon_library(cuda_launches SOURCES loop.cu pointwise.cu regroup.cu LINKS CUDA::cudart)
recon_library(hopper_launches SOURCES fused_conv.cu LINKS CUDA::cudart)
set_target_properties(recon_cuda_launches PROPERTIES CUDA_ARCHITECTURES "80;90-real")
set_target_properties(recon_hopper_launches PROPERTIES CUDA_ARCHITECTURES 90a-real)
foreach(target recon_cuda_launches recon_hopper_launches)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Shared)
  target_compile_options(${target} PRIVATE --options-file=${CMAKE_CURRENT_SOURCE_DIR}/nvcc.flags)
endforeach()

recon_library(cuda_kernels ATEN
  SOURCES attention.cc conv.cc cuda_kernels.cc device.cc filter.cc graphs.cc
  LINKS recon_tensor recon_cuda_launches recon_hopper_launches libtorch_cuda absl::cleanup
        absl::synchronization)
