recon_library(inpainting ATEN
  SOURCES damage_candidates.cc damage_detection.cc
          extrapolation.cc gradient_blend.cc hole_partition.cc holes.cc offset_fill.cc
          offset_labeling.cc offset_level.cc offset_search.cc patch_grid.cc patch_matching.cc
  LINKS recon_operators)
# Without inlining, the per-pixel loops would dominate the sanitizers' run time. clang rejects a
# precompiled header from another optimisation level.
if(RECON_SANITIZERS)
  target_compile_options(recon_inpainting PRIVATE -O2)
  set_target_properties(recon_inpainting PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
