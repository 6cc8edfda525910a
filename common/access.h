// Token, certificate and address helpers shared by the client and the server.
#pragma once

#include <grpcpp/security/tls_certificate_provider.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace recon {

// Reads one token per line. A file without tokens is an error. Error messages never include the
// file's contents.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

// Paths of PEM files. Each may be empty.
struct TlsFiles {
  std::string certificate, key;  // The local identity.
  std::string authority;         // The CAs trusted to sign the peer's certificate.
};

// The text of each file.
struct TlsContents {
  bool operator==(const TlsContents&) const = default;

  std::string certificate, key, authority;
};

// Checks that each file is PEM, and that the key is the certificate's.
absl::StatusOr<TlsContents> ReadTlsFiles(const TlsFiles& files);

// Validates `files` and returns a provider that reloads them every second.
absl::StatusOr<std::shared_ptr<grpc::experimental::CertificateProviderInterface>> WatchTlsFiles(
    const TlsFiles& files);

// Keeps OpenSSL's global state allocated until the process ends. Its exit handler would free that
// state while gRPC's detached threads free their part of it. Call it before any use of OpenSSL.
void DisableOpenSslCleanup();

// Returns whether the host of `address` ("HOST:PORT") is a loopback address.
bool IsLoopback(std::string_view address);

}  // namespace recon
