// Client authentication: TLS credentials and bearer tokens.
#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/access.h"
#include "server/rpc/certificate_watcher.h"

namespace recon::rpc {

struct Access {
  TlsFiles tls;  // If `tls.authority` is set, every client must present a certificate.
  std::string token_file;
  bool insecure = false;  // Allows a non-loopback address without TLS and authentication.
};

struct Credentials {
  std::shared_ptr<grpc::ServerCredentials> server;
  // Null without TLS. gRPC does not keep it alive, and the files are reloaded only while it exists.
  std::shared_ptr<CertificateWatcher> watcher;
};

// Validates `access` and its files, and returns the credentials for a server on `address`.
absl::StatusOr<Credentials> MakeCredentials(const Access& access, const std::string& address);

// Checks the bearer token in `context`. It rereads `access.token_file` on every call, so adding or
// removing a token takes effect immediately.
absl::Status CheckToken(const Access& access, const grpc::ServerContextBase& context);

}  // namespace recon::rpc
