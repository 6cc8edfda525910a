recon_library(log
  SOURCES line_writer.cc log.cc
  LINKS absl::log_globals absl::log_initialize absl::log_sink_registry
        nlohmann_json::nlohmann_json)

recon_library(metrics ATEN
  SOURCES metrics.cc usage.cc
  LINKS recon_scheduling prometheus-cpp::pull)
