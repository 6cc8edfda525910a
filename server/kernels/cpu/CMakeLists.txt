# The vector code is built for plain SSE2, AVX2, AVX-512, that with VNNI (which Highway calls
# AVX3_DL), and that with AMX (AVX3_SPR).
recon_library(simd
  SOURCES simd.cc workspace.cc
  LINKS hwy::hwy absl::inlined_vector absl::synchronization)
# With partial redundancy elimination, GCC keeps two copies of each integer sum and spills them.
# With loop splitting, it duplicates the matrix product's inner loop and spills in the copy.
target_compile_options(recon_simd PRIVATE -O3
  "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-pre;-fno-split-loops>")
target_compile_definitions(recon_simd PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_ZEN4|HWY_AVX10_2)")

recon_library(cpu_kernels ATEN
  SOURCES attention.cc blocks.cc conv.cc cpu_context.cc cpu_kernels.cc filter.cc huge_pages.cc
          norm.cc weights.cc
  LINKS recon_kernels recon_simd)
