#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "absl/random/random.h"
#include "absl/time/clock.h"
#include "client/retry_policy.h"
#include "common/status.h"

namespace recon {
namespace {

bool UsesTls(const ConnectionOptions& options) {
  const TlsFiles& files = options.tls_files;
  return options.tls || !(files.authority + files.certificate + files.key).empty();
}

}  // namespace

Connection::Connection(std::string address, ConnectionOptions options)
    : address_(std::move(address)), options_(std::move(options)) {
  DisableOpenSslCleanup();
}

absl::Status Connection::Call(const std::function<absl::Status(Attempt&)>& attempt) {
  const absl::Time start_time = absl::Now();
  const absl::Time deadline = start_time + options_.timeout;
  RetryPolicy policy(start_time, options_.retry_for, deadline);
  while (true) {
    Attempt call;
    if (const absl::Status status = Prepare(call, deadline); !status.ok()) {
      return absl::InvalidArgumentError(status.message());
    }
    absl::Status status = attempt(call);
    if (call.admitted || IsFromServer(status)) ever_answered_ = true;
    if (!IsRetryable(status)) return status;

    const std::optional<absl::Duration> delay =
        policy.RecordFailure({.status = status,
                              .time = absl::Now(),
                              .was_admitted = call.admitted,
                              .received_checkpoint = call.advanced,
                              .has_server_answered = ever_answered_,
                              .jitter = absl::Uniform(absl::BitGen(), 1.0, 1.5)});
    if (!delay) {
      // The next call then fails after the short timeout of a first contact.
      if (!IsFromServer(status)) ever_answered_ = false;
      return Explain(status);
    }
    if (ever_answered_) options_.on_retry(status);
    {
      // With a new channel, a load balancer may choose another server.
      const std::lock_guard lock(mutex_);
      if (channel_ == call.channel) channel_ = nullptr;
    }
    absl::SleepFor(*delay);
  }
}

absl::Status Connection::Prepare(Attempt& attempt, absl::Time deadline) {
  if (!options_.token_file.empty()) {
    if (!UsesTls(options_) && !IsLoopback(address_) && !options_.insecure) {
      return absl::InvalidArgumentError(
          "the token would cross the network in the clear; pass --tls, or else --insecure");
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokens(options_.token_file));
    attempt.context.AddMetadata("authorization", "Bearer " + tokens.front());
  }
  attempt.context.set_deadline(absl::ToChronoTime(deadline));
  const std::lock_guard lock(mutex_);
  if (channel_ == nullptr) {
    ASSIGN_OR_RETURN(channel_, Connect());
  }
  attempt.channel = channel_;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connection::Connect() const {
  grpc::ChannelArguments arguments;
  // For a name with several addresses, such as a headless Service.
  arguments.SetLoadBalancingPolicyName("round_robin");
  // Otherwise a new channel would reuse the old one's connection.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Keepalive pings detect a host that fails without closing the connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC would send every call through https_proxy, which could read a plaintext token and image.
  if (!UsesTls(options_) || IsLoopback(address_)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!UsesTls(options_)) {
    return grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments);
  }
  const TlsFiles& files = options_.tls_files;
  grpc::experimental::TlsChannelCredentialsOptions tls;
  if (!(files.authority + files.certificate + files.key).empty()) {
    ASSIGN_OR_RETURN(const auto provider, WatchTlsFiles(files));
    if (!files.authority.empty()) tls.set_root_certificate_provider(provider);
    if (!files.certificate.empty()) tls.set_identity_certificate_provider(provider);
  }
  return grpc::CreateCustomChannel(address_, grpc::experimental::TlsCredentials(tls), arguments);
}

absl::Status Connection::Explain(const absl::Status& status) const {
  if (IsFromServer(status)) return status;
  return absl::UnavailableError(
      absl::StrCat("no server is serving at ", address_, " (is recon-server running there, ",
                   UsesTls(options_) ? "and do the certificates match" : "without TLS",
                   "?): ", status.message()));
}

}  // namespace recon
