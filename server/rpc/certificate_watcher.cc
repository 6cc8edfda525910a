#include "server/rpc/certificate_watcher.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "common/status.h"
#include "server/monitoring/log.h"

namespace recon::rpc {

absl::StatusOr<std::shared_ptr<CertificateWatcher>> CertificateWatcher::Start(
    const TlsFiles& files) {
  auto watcher = std::make_shared<CertificateWatcher>();
  RETURN_IF_ERROR(watcher->Reload(files));
  // Without a CA, gRPC's validation always fails. ReadTlsFiles has checked the identity.
  if (!files.authority.empty()) {
    RETURN_IF_ERROR(AddErrorContext("the TLS files", watcher->ValidateCredentials()));
  }
  watcher->thread_ = std::jthread([self = watcher.get(), files](const std::stop_token& stop_token) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    absl::Status previous;
    while (!timer.wait_for(lock, stop_token, std::chrono::seconds(1),
                           [&] { return stop_token.stop_requested(); })) {
      const absl::Status status = self->Reload(files);
      if (std::exchange(previous, status) == status || status.ok()) continue;
      monitoring::Log(absl::LogSeverity::kWarning, "tls_reload_failed",
                      {{"message", std::string(status.message())}});
    }
  });
  return watcher;
}

absl::Status CertificateWatcher::Reload(const TlsFiles& files) {
  ASSIGN_OR_RETURN(TlsContents contents, ReadTlsFiles(files));
  if (contents == contents_) return absl::OkStatus();
  if (!contents.authority.empty()) RETURN_IF_ERROR(UpdateRoot(contents.authority));
  RETURN_IF_ERROR(UpdateIdentityKeyCertPair(
      {grpc::experimental::IdentityKeyOrSignerCertPair{contents.key, contents.certificate}}));
  contents_ = std::move(contents);
  return absl::OkStatus();
}

}  // namespace recon::rpc
