// The two HTTP requests that a download needs. Both follow redirects, and send the token to the
// first host only.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace recon::model {

struct HttpOptions {
  std::string token;    // Bearer token. May be empty.
  std::string ca_file;  // If empty, libcurl's default CA bundle is used.
  int64_t stall_seconds = 10;
};

using HttpHeaders = std::map<std::string, std::string>;

// Header names are lower case; a later response in the redirect chain overrides an earlier one.
// Errors are NOT_FOUND for 404, PERMISSION_DENIED for 401 and 403, and otherwise UNAVAILABLE.
absl::StatusOr<HttpHeaders> HttpHead(const std::string& url, const HttpOptions& options);

// Passes each chunk of the body to `consume`, and stops at the first error that it returns.
absl::Status HttpGet(const std::string& url, const HttpOptions& options,
                     absl::FunctionRef<absl::Status(std::string_view)> consume);

}  // namespace recon::model
