recon_library(scheduling
  SOURCES admission_controller.cc batcher.cc job_queue.cc runtime_estimator.cc scheduler.cc
  LINKS absl::statusor absl::str_format absl::strings absl::time)
