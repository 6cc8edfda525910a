#include "server/rpc/job_log.h"

#include "absl/random/random.h"
#include "absl/strings/str_format.h"
#include "common/reasons.h"
#include "server/monitoring/task_names.h"

namespace recon::rpc {
namespace {

// A call is logged even if it has no token, so its headers must not be able to fill the log.
constexpr size_t kMaxLoggedHeaderBytes = 200;

}  // namespace

std::string_view GetTaskName(const v1::Degradation& degradation) {
  switch (degradation.operator_case()) {
    case v1::Degradation::kMask:
      return monitoring::kInpaintTask;
    case v1::Degradation::kBlur:
      return monitoring::kDeblurTask;
    case v1::Degradation::kDownscale:
      return monitoring::kUpscaleTask;
    case v1::Degradation::kNoiseOnly:
      return monitoring::kDenoiseTask;
    case v1::Degradation::kUnmeasured:
      return monitoring::kSampleTask;
    case v1::Degradation::OPERATOR_NOT_SET:
      break;
  }
  return scheduling::JobLabels().task;
}

JobLog::JobLog(const grpc::ServerContextBase& context)
    : job_id_(absl::StrFormat("%016x", absl::Uniform<uint64_t>(absl::BitGen()))),
      call_fields_{{"job_id", job_id_}, {"peer", context.peer()}} {
  const auto copy_header = [&](const char* header, const char* field) {
    const auto entry = context.client_metadata().find(header);
    if (entry == context.client_metadata().end()) return;
    const grpc::string_ref value = entry->second.substr(0, kMaxLoggedHeaderBytes);
    call_fields_.emplace_back(field, std::string(value.data(), value.size()));
  };
  copy_header("x-request-id", "request_id");
  copy_header("traceparent", "traceparent");
}

void JobLog::LogAdmission(const scheduling::JobLabels& labels,
                          const monitoring::LogFields& details) const {
  monitoring::LogFields fields = MakeFields(labels);
  fields.emplace_back("solver", std::string(labels.solver));
  fields.append_range(details);
  monitoring::Log(absl::LogSeverity::kInfo, "job_admitted", fields);
}

void JobLog::LogOutcome(std::string_view event, const scheduling::JobLabels& labels,
                        const absl::Status& status, absl::Duration elapsed) const {
  monitoring::LogFields fields = MakeFields(labels);
  fields.emplace_back("outcome", ReasonOf(status));
  fields.emplace_back("seconds", absl::ToDoubleSeconds(elapsed));
  // Log the message only for a server fault, because other messages may quote the request.
  const bool is_server_fault = absl::IsInternal(status) && !HasReason(status, kNotFinite);
  if (is_server_fault) fields.emplace_back("message", std::string(status.message()));
  monitoring::Log(is_server_fault ? absl::LogSeverity::kError : absl::LogSeverity::kInfo, event,
                  fields);
}

monitoring::LogFields JobLog::MakeFields(const scheduling::JobLabels& labels) const {
  monitoring::LogFields fields = call_fields_;
  fields.emplace_back("task", std::string(labels.task));
  return fields;
}

}  // namespace recon::rpc
