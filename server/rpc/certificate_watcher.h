#pragma once

#include <grpcpp/security/tls_certificate_provider.h>

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "common/access.h"

namespace recon::rpc {

// Reloads the server's TLS files every second. Unlike gRPC's own watcher, it keeps the previous
// identity while the key does not match the certificate, as happens in the middle of a rotation.
class CertificateWatcher final : public grpc::experimental::InMemoryCertificateProvider {
 public:
  static absl::StatusOr<std::shared_ptr<CertificateWatcher>> Start(const TlsFiles& files);

 private:
  absl::Status Reload(const TlsFiles& files);

  TlsContents contents_;
  std::jthread thread_;  // Last, so that it is joined first.
};

}  // namespace recon::rpc
