// The command line of recon-server.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "absl/base/log_severity.h"
#include "server/app/load_model.h"
#include "server/rpc/service_context.h"

namespace recon::app {

struct Flags {
  ModelOptions model;
  rpc::ServiceOptions service;
  bool lpips = false, download_only = false;
  std::string listen = "127.0.0.1:50051";
  std::string metrics_listen = "127.0.0.1:9464";
  std::string health_listen;
  std::optional<int64_t> max_memory_mib;
  absl::Duration grace = absl::Seconds(20);
  absl::LogSeverityAtLeast log_level = absl::LogSeverityAtLeast::kInfo;
};

// Returns the parsed flags, or the exit code after printing help, the version or a usage error.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace recon::app
