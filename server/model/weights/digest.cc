#include "server/model/weights/digest.h"

#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace recon::model {

bool IsHash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Digest::Digest(std::string expected, int64_t size)
    : expected_(std::move(expected)), context_(EVP_MD_CTX_new()) {
  const bool git = expected_.size() == 40;
  EVP_DigestInit_ex(context_, git ? EVP_sha1() : EVP_sha256(), nullptr);
  if (git) Add(absl::StrCat("blob ", size) + '\0');
}

Digest::~Digest() { EVP_MD_CTX_free(context_); }

void Digest::Add(std::string_view bytes) { EVP_DigestUpdate(context_, bytes.data(), bytes.size()); }

absl::Status Digest::Check() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_, hash.data(), &size);
  const std::string actual = absl::BytesToHexString({reinterpret_cast<char*>(hash.data()), size});
  if (actual == expected_) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("checksum is ", actual, ", expected ", expected_));
}

absl::Status VerifyFile(const std::filesystem::path& path, const std::string& hash) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + path.string());
  Digest digest(hash, file.tellg());
  std::string buffer(size_t{1} << 18, '\0');
  for (file.seekg(0); file;) {
    file.read(buffer.data(), std::ssize(buffer));
    digest.Add({buffer.data(), static_cast<size_t>(file.gcount())});
  }
  return digest.Check();
}

}  // namespace recon::model
