recon_library(load_model ATEN
  SOURCES cgroup_limits.cc load_model.cc
  LINKS recon_cpu_kernels recon_image_metrics recon_weights absl::crc32c CLI11::CLI11)

recon_library(serve ATEN
  SOURCES flags.cc serve.cc
  LINKS recon_load_model recon_metrics recon_rpc)

add_executable(recon-server main.cc)
recon_use_aten(recon-server)
target_link_libraries(recon-server PRIVATE recon_serve)
