#include "server/rpc/auth.h"

#include <openssl/crypto.h>

#include "absl/strings/match.h"
#include "common/reasons.h"
#include "common/status.h"
#include "server/monitoring/log.h"

namespace recon::rpc {

absl::StatusOr<Credentials> MakeCredentials(const Access& access, const std::string& address) {
  const bool has_tls = !access.tls.certificate.empty() || !access.tls.key.empty();
  const bool is_mutual_tls = !access.tls.authority.empty(),
             has_token_file = !access.token_file.empty();
  if (is_mutual_tls && !has_tls) {
    return absl::InvalidArgumentError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (!IsLoopback(address) && !access.insecure && !(has_tls && (is_mutual_tls || has_token_file))) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--listen ", address,
        " is open to other machines, so it needs --tls-cert and --tls-key, with --token-file or "
        "--tls-client-ca. On a network that you trust, pass --insecure"));
  }
  if (has_token_file)
    RETURN_IF_ERROR(AddErrorContext("--token-file", ReadTokens(access.token_file).status()));
  if (!has_tls) return Credentials{.server = grpc::InsecureServerCredentials()};

  ASSIGN_OR_RETURN(const auto files, CertificateWatcher::Start(access.tls));
  auto options = grpc::experimental::TlsServerCredentialsOptions::Create(files);
  RETURN_IF_ERROR(options.status());
  if (is_mutual_tls) {
    options->set_root_certificate_provider(files);
    options->set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return Credentials{grpc::experimental::TlsServerCredentials(*options), files};
}

absl::Status CheckToken(const Access& access, const grpc::ServerContextBase& context) {
  if (access.token_file.empty()) return absl::OkStatus();
  const auto tokens = ReadTokens(access.token_file);
  if (!tokens.ok()) {
    monitoring::Log(absl::LogSeverity::kError, "no_tokens",
                    {{"message", tokens.status().ToString()}});
    return Error(kNoTokens, "the server cannot read its tokens");
  }
  constexpr std::string_view kScheme = "Bearer ";
  const auto header = context.client_metadata().find("authorization");
  std::string_view client_token;
  if (header != context.client_metadata().end()) {
    client_token = {header->second.data(), header->second.size()};
  }
  if (!absl::StartsWithIgnoreCase(client_token, kScheme)) {
    return Error(kUnauthenticated, "a token is required, as \"authorization: Bearer TOKEN\"");
  }
  client_token.remove_prefix(kScheme.size());
  for (const std::string& token : *tokens) {
    if (token.size() == client_token.size() &&
        CRYPTO_memcmp(token.data(), client_token.data(), client_token.size()) == 0) {
      return absl::OkStatus();
    }
  }
  return Error(kUnauthenticated, "the token is not one of this server's");
}

}  // namespace recon::rpc
