#include "server/monitoring/log.h"

#include <unistd.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "server/monitoring/line_writer.h"

namespace recon::monitoring {
namespace {

std::atomic<absl::LogSeverityAtLeast> threshold = absl::LogSeverityAtLeast::kInfinity;

std::string FormatLine(absl::LogSeverity severity, std::string_view event,
                       const LogFields& fields) {
  nlohmann::ordered_json line = {
      {"time", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())},
      {"level", absl::AsciiStrToLower(absl::LogSeverityName(severity))},
      {"event", event}};
  for (const auto& [name, value] : fields) {
    std::visit([&](const auto& alternative) { line[name] = alternative; }, value);
  }
  return line.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + '\n';
}

// It bypasses stdio, whose lock a blocked write would hold while the process exits.
void WriteToStandardError(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(STDERR_FILENO, text.data(), text.size()));
    if (count < 0) return;
    text.remove_prefix(count);
  }
}

LineWriter& GetWriter() {
  constexpr size_t kMaxLineCount = 10'000;
  static absl::NoDestructor<LineWriter> writer(
      [](const std::string& line, int64_t dropped_count) {
        if (dropped_count > 0) {
          WriteToStandardError(
              FormatLine(absl::LogSeverity::kWarning, "log_dropped", {{"count", dropped_count}}));
        }
        WriteToStandardError(line);
      },
      kMaxLineCount);
  return *writer;
}

class LibrarySink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    Log(entry.log_severity(), "library",
        {{"source", std::string(entry.source_basename())},
         {"message", std::string(entry.text_message())}});
    if (entry.log_severity() == absl::LogSeverity::kFatal) FlushLog();
  }
};

}  // namespace

void StartLog(absl::LogSeverityAtLeast min_severity) {
  static absl::NoDestructor<LibrarySink> sink;
  threshold = min_severity;
  absl::InitializeLog();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(sink.get());
}

void Log(absl::LogSeverity severity, std::string_view event, const LogFields& fields) {
  if (severity < threshold.load()) return;
  GetWriter().Write(FormatLine(severity, event, fields));
}

void FlushLog() { GetWriter().Flush(absl::Seconds(1)); }

}  // namespace recon::monitoring
