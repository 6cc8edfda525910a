recon_library(estimation ATEN
  SOURCES aliasing.cc blur_choice.cc blur_estimate.cc edge_image.cc kernel_cost.cc kernel_fit.cc
          noise_estimate.cc patches.cc shake_estimate.cc strong_edges.cc
  LINKS recon_operators)
# The threshold in the loop vectorizes only if a comparison may not trap.
set_source_files_properties(strong_edges.cc PROPERTIES
  COMPILE_OPTIONS -fno-trapping-math SKIP_PRECOMPILE_HEADERS ON)
