#include "common/grpc_status.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "common/reasons.h"
#include "recon/wire/v1/errors.pb.h"

namespace recon {
namespace {

constexpr std::string_view kDomain = "recon";
constexpr std::string_view kErrorInfo = "type.googleapis.com/google.rpc.ErrorInfo";
constexpr std::string_view kRetryInfo = "type.googleapis.com/google.rpc.RetryInfo";
// The message is sent in two headers. Oversized headers would replace the error with another one.
constexpr size_t kMaxMessageBytes = 1500;

void AppendDetail(std::string_view type, const google::protobuf::Message& message,
                  wire::v1::Status& status) {
  wire::v1::Detail& detail = *status.add_details();
  detail.set_type_url(type);
  detail.set_value(message.SerializeAsString());
}

}  // namespace

// abseil and gRPC status codes have the same numeric values.
grpc::Status ToGrpc(const absl::Status& status, std::string_view job_id) {
  if (status.ok()) return grpc::Status::OK;
  // Protobuf rejects invalid UTF-8, which quoted input or truncation can produce.
  std::string text(status.message().substr(0, kMaxMessageBytes));
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isascii(c); }, '?');
  wire::v1::Status details;
  details.set_code(status.raw_code());
  details.set_message(text);

  wire::v1::ErrorInfo info;
  info.set_reason(ReasonOf(status));
  info.set_domain(kDomain);
  if (!job_id.empty()) (*info.mutable_metadata())["job_id"] = job_id;
  AppendDetail(kErrorInfo, info, details);
  if (std::optional<absl::Duration> delay = RetryAfter(status)) {
    wire::v1::RetryInfo retry;
    const timespec parts = absl::ToTimespec(*delay);
    retry.mutable_retry_delay()->set_seconds(parts.tv_sec);
    retry.mutable_retry_delay()->set_nanos(static_cast<int32_t>(parts.tv_nsec));
    AppendDetail(kRetryInfo, retry, details);
  }
  return {static_cast<grpc::StatusCode>(status.code()), text, details.SerializeAsString()};
}

absl::Status FromGrpc(const grpc::Status& status) {
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  wire::v1::Status details;
  if (!details.ParseFromString(status.error_details())) return result;
  for (const wire::v1::Detail& detail : details.details()) {
    wire::v1::ErrorInfo info;
    wire::v1::RetryInfo retry;
    if (detail.type_url() == kErrorInfo && info.ParseFromString(detail.value()) &&
        info.domain() == kDomain) {
      result.SetPayload(kReasonPayload, absl::Cord(info.reason()));
    } else if (detail.type_url() == kRetryInfo && retry.ParseFromString(detail.value())) {
      result = WithRetryAfter(result, absl::Seconds(retry.retry_delay().seconds()) +
                                          absl::Nanoseconds(retry.retry_delay().nanos()));
    }
  }
  return result;
}

}  // namespace recon
