// The server's log: one JSON object per line on standard error. Thread-safe.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/log_severity.h"

namespace recon::monitoring {

using LogFields = std::vector<std::pair<std::string, std::variant<std::string, int64_t, double>>>;

// Enables logging at `min_severity` and above, and converts the libraries' logs to the same format.
// Nothing is logged before this call.
void StartLog(absl::LogSeverityAtLeast min_severity);

// It never blocks, and drops the line if many are waiting for standard error. `fields` must not
// contain a token or any text that quotes a request's message.
void Log(absl::LogSeverity severity, std::string_view event, const LogFields& fields = {});

// Waits for at most a second until the lines so far are written.
void FlushLog();

}  // namespace recon::monitoring
