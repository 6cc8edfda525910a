# Eight lanes suffice, so the vector code is built only for plain SSE2 and for AVX2.
recon_library(fft_passes SOURCES fft_passes.cc LINKS hwy::hwy)
target_compile_definitions(recon_fft_passes PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|(HWY_AVX2-1))")
# Without inlining, vector code would dominate the sanitizers' run time.
target_compile_options(recon_fft_passes PRIVATE $<$<NOT:$<CONFIG:Release>>:-O2>)
recon_library(tensor ATEN
  SOURCES cv_mat.cc dct.cc device_transfer.cc fft_convolver.cc image_ops.cc masks.cc pixels.cc
          simd_fft.cc
  LINKS recon_fft_passes absl::statusor absl::strings absl::time opencv_imgproc)
