#include "server/model/weights/http.h"

#include <curl/curl.h>

#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status.h"

namespace recon::model {
namespace {

using Curl = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

absl::Status PerformRequest(CURL* curl, const std::string& url, const HttpOptions& options) {
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "recon/" RECON_VERSION);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, options.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, options.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  if (!options.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, options.ca_file.c_str());
  if (!options.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options.token.c_str());
  }
  const CURLcode result = curl_easy_perform(curl);
  if (result == CURLE_OK) return absl::OkStatus();
  if (result != CURLE_HTTP_RETURNED_ERROR) {
    return absl::UnavailableError(absl::StrCat(url, ": ", curl_easy_strerror(result)));
  }
  int64_t code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  const std::string message = absl::StrCat(url, ": HTTP ", code);
  if (code == 401 || code == 403) return absl::PermissionDeniedError(message);
  return code == 404 ? absl::NotFoundError(message) : absl::UnavailableError(message);
}

}  // namespace

absl::StatusOr<HttpHeaders> HttpHead(const std::string& url, const HttpOptions& options) {
  const Curl curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_NOBODY, 1L);
  RETURN_IF_ERROR(PerformRequest(curl.get(), url, options));
  int64_t redirects = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_COUNT, &redirects);
  HttpHeaders headers;
  for (int request = 0; request <= redirects; ++request) {
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(curl.get(), CURLH_HEADER, request, header)) != nullptr) {
      headers[absl::AsciiStrToLower(header->name)] = header->value;
    }
  }
  return headers;
}

absl::Status HttpGet(const std::string& url, const HttpOptions& options,
                     absl::FunctionRef<absl::Status(std::string_view)> consume) {
  struct Consumer {
    decltype(consume) function;
    absl::Status status;
  } consumer{consume, {}};
  const Curl curl(curl_easy_init(), curl_easy_cleanup);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &consumer);
  curl_easy_setopt(
      curl.get(), CURLOPT_WRITEFUNCTION,
      +[](char* data, size_t, size_t size, void* opaque) -> size_t {
        auto& receiver = *static_cast<Consumer*>(opaque);
        receiver.status = receiver.function({data, size});
        return receiver.status.ok() ? size : CURL_WRITEFUNC_ERROR;
      });
  consumer.status.Update(PerformRequest(curl.get(), url, options));
  return consumer.status;
}

}  // namespace recon::model
