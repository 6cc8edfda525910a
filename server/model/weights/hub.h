// Downloads files from the Hugging Face hub into the cache layout of its official libraries, so
// that downloads are shared with them. Several processes may share the cache.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "server/model/weights/http.h"

namespace recon::model {

struct HubOptions {
  // Reads HF_ENDPOINT, HF_HUB_CACHE, HF_HOME, HF_TOKEN, HF_HUB_OFFLINE and related variables.
  static HubOptions FromEnvironment();

  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache;
  bool offline = false;
  HttpOptions http;
  std::function<void(const std::string& file, int64_t done, int64_t total)> on_progress;
};

struct HubFile {
  std::string repo;  // "owner/name"
  std::string name;
  std::string revision = "main";
  // If set, the content must have this hash, and a cached copy is used without a network request.
  std::string sha256;
};

// Returns the path of a verified local copy. A download becomes visible only after it is complete
// and verified. Returns NOT_FOUND if the repository has no such file, and UNAVAILABLE if the hub is
// unavailable and the cache has no record of the file.
absl::StatusOr<std::filesystem::path> FetchFromHub(const HubOptions& options, const HubFile& file);

}  // namespace recon::model
