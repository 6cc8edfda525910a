#include "common/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/pem.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

constexpr int64_t kMaxFileBytes = 4 << 20;

// With a mismatched key, gRPC would start and then fail every handshake.
bool KeyMatchesCertificate(const TlsContents& contents) {
  const auto open = [](const std::string& text) {
    return std::unique_ptr<BIO, decltype(&BIO_free)>(
        BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  };
  const auto refuse_password = [](char*, int, int, void*) { return -1; };
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(open(contents.certificate).get(), nullptr, refuse_password, nullptr),
      X509_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(open(contents.key).get(), nullptr, refuse_password, nullptr),
      EVP_PKEY_free);
  return certificate != nullptr && key != nullptr &&
         X509_check_private_key(certificate.get(), key.get()) == 1;
}

absl::StatusOr<std::string> ReadPemFile(const std::string& path) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxFileBytes));
  if (absl::StrContains(text, "-----BEGIN ")) return text;
  return absl::InvalidArgumentError(path + ": is not a PEM file");
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxFileBytes));
  std::vector<std::string> tokens;
  for (const std::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), absl::ByAnyChar("\r\n"),
                      absl::SkipWhitespace())) {
    const std::string& token = tokens.emplace_back(absl::StripAsciiWhitespace(line));
    if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ": token ", tokens.size(),
                       " has a space or a character that is not ASCII; save the file as UTF-8, "
                       "with a token a line"));
    }
  }
  if (tokens.empty()) return absl::InvalidArgumentError(path + ": holds no token");
  return tokens;
}

absl::StatusOr<TlsContents> ReadTlsFiles(const TlsFiles& files) {
  if (files.certificate.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together");
  }
  TlsContents contents;
  ASSIGN_OR_RETURN(contents.certificate, ReadPemFile(files.certificate));
  ASSIGN_OR_RETURN(contents.key, ReadPemFile(files.key));
  ASSIGN_OR_RETURN(contents.authority, ReadPemFile(files.authority));
  if (!files.key.empty() && !KeyMatchesCertificate(contents)) {
    return absl::InvalidArgumentError(
        absl::StrCat(files.key, " is not the key of ", files.certificate, ", or is encrypted"));
  }
  return contents;
}

absl::StatusOr<std::shared_ptr<grpc::experimental::CertificateProviderInterface>> WatchTlsFiles(
    const TlsFiles& files) {
  // gRPC would wait for a missing file to appear.
  RETURN_IF_ERROR(ReadTlsFiles(files).status());
  auto provider = std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
      files.key, files.certificate, files.authority, /*refresh_interval_sec=*/1);
  RETURN_IF_ERROR(AddErrorContext("the TLS files", provider->ValidateCredentials()));
  return provider;
}

void DisableOpenSslCleanup() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

bool IsLoopback(std::string_view address) {
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr ip{};
  if (inet_pton(AF_INET, host.c_str(), &ip) == 1) return ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET;
  return host == "localhost" || host == "[::1]";
}

}  // namespace recon
