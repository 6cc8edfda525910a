recon_library(serving ATEN
  SOURCES job.cc thread_pool.cc warm_up.cc worker.cc
  LINKS recon_pipeline recon_scheduling)
