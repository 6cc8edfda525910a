recon_library(model ATEN
  SOURCES compact_unet.cc evaluation.cc graph_builder.cc graph_cache.cc schedule.cc
          self_check.cc tiling.cc unet.cc unet_builder.cc unet_config.cc windows.cc
  LINKS recon_kernels absl::str_format absl::synchronization)
add_subdirectory(weights)
