// The connection to a server: credentials, deadlines and retries.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/access.h"

namespace recon {

// The TLS and token files are reloaded when they change.
struct ConnectionOptions {
  bool tls = false;    // Implied if any path in `tls_files` is set.
  TlsFiles tls_files;  // If `authority` is empty, the system's CAs are trusted.
  std::string token_file;
  bool insecure = false;  // Allows sending the token to a non-loopback address without TLS.
  // The timeout of a call, including its retries.
  absl::Duration timeout = absl::InfiniteDuration();
  // How long to retry while servers are at capacity or unavailable. 0 disables retries.
  absl::Duration retry_for = absl::Minutes(5);
  // Called with each error that will be retried.
  std::function<void(const absl::Status&)> on_retry = [](const absl::Status&) {};
};

// Thread-safe.
class Connection {
 public:
  struct Attempt {
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    // Set by the caller: `admitted` if a server accepted the job, `advanced` if it sent a
    // checkpoint.
    bool admitted = false, advanced = false;
  };

  Connection(std::string address, ConnectionOptions options);

  // Calls `attempt`, and retries with backoff while its error is transient.
  absl::Status Call(const std::function<absl::Status(Attempt&)>& attempt);

 private:
  absl::Status Prepare(Attempt& attempt, absl::Time deadline);
  absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect() const;
  absl::Status Explain(const absl::Status& status) const;

  const std::string address_;
  const ConnectionOptions options_;
  std::atomic<bool> ever_answered_ = false;
  // Not absl::Mutex, with which a program's debug build cannot link against a release abseil.
  std::mutex mutex_;
  std::shared_ptr<grpc::Channel> channel_;  // Guarded by `mutex_`.
};

}  // namespace recon
