#pragma once

#include <openssl/types.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace recon::model {

// Returns whether `text` has the hub's hash format: 40 or 64 lower-case hex digits.
bool IsHash(std::string_view text);

// Hashes a stream as the hub does: SHA-256 if `expected` has 64 digits, and the git blob SHA-1,
// which includes `size`, if it has 40.
class Digest {
 public:
  Digest(std::string expected, int64_t size);
  ~Digest();
  Digest(const Digest&) = delete;
  Digest& operator=(const Digest&) = delete;

  void Add(std::string_view bytes);
  // Returns DATA_LOSS unless the added bytes have the expected hash. Call it once.
  absl::Status Check();

 private:
  std::string expected_;
  EVP_MD_CTX* context_;
};

absl::Status VerifyFile(const std::filesystem::path& path, const std::string& hash);

}  // namespace recon::model
