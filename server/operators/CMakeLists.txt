recon_library(operators ATEN
  SOURCES blur.cc blur_kernels.cc conjugate_gradients.cc downscale.cc mask.cc operator.cc
  LINKS recon_kernels absl::str_format)
