#include "server/model/weights/hub.h"

#include <cstdlib>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/files.h"
#include "common/status.h"
#include "server/model/weights/digest.h"

namespace recon::model {
namespace {

namespace fs = std::filesystem;

// Returns the value of the first variable in `names` that is set and not empty.
std::string GetEnvironmentVariable(std::initializer_list<const char*> names,
                                   const std::string& default_value = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
    if (value != nullptr && *value != '\0') return value;
  }
  return default_value;
}

// libcurl's default CA bundle path is in its build environment, which an installation does not
// have.
std::string FindSystemCaBundle() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code ignored; fs::exists(path, ignored)) return path;
  }
  return "";
}

// A repository's cache directory: blobs/HASH, symlinks to them at snapshots/COMMIT/NAME,
// refs/BRANCH, and an empty .no_exist/COMMIT/NAME for each file known to be absent.
class RepoCache {
 public:
  RepoCache(const HubOptions& options, const std::string& repo)
      : root_(options.cache / ("models--" + absl::StrReplaceAll(repo, {{"/", "--"}}))) {}

  fs::path GetBlobPath(const std::string& hash) const { return root_ / "blobs" / hash; }

  // Returns NOT_FOUND if the repository is known to lack `file`, and UNAVAILABLE if the cache has
  // no record of it.
  absl::StatusOr<fs::path> Find(const HubFile& file) const {
    fs::path path = root_ / "snapshots" / GetCommit(file) / file.name;
    if (!fs::exists(path)) {
      if (fs::exists(GetAbsenceMarker(file))) {
        return absl::NotFoundError(absl::StrCat(file.repo, " has no ", file.name));
      }
      return absl::UnavailableError(absl::StrCat(file.name, " is not cached in ", root_.string()));
    }
    // The blob may itself be a symlink to a file named by its Xet hash, which is not a checksum.
    std::string hash = file.sha256;
    if (hash.empty() && fs::is_symlink(path)) hash = fs::read_symlink(path).filename();
    if (IsHash(hash)) RETURN_IF_ERROR(AddErrorContext(path.string(), VerifyFile(path, hash)));
    return path;
  }

  // Records that the cached revision, if there is one, lacks `file`. Ignores write errors, since
  // the cache may be read-only.
  void MarkAbsent(const HubFile& file) const {
    if (!IsHash(GetCommit(file))) return;
    std::error_code ignored;
    fs::create_directories(GetAbsenceMarker(file).parent_path(), ignored);
    WriteFile(GetAbsenceMarker(file), "").IgnoreError();
  }

  absl::StatusOr<fs::path> LinkSnapshot(const HubFile& file, const std::string& commit,
                                        const std::string& hash) const {
    fs::path path = root_ / "snapshots" / commit / file.name;
    fs::create_directories(path.parent_path());
    std::error_code error;
    if (!fs::equivalent(path, GetBlobPath(hash), error)) {
      fs::remove(path);
      fs::create_symlink(GetBlobPath(hash).lexically_relative(path.parent_path()), path, error);
      if (error && error != std::errc::file_exists) {
        return absl::ErrnoToStatus(error.value(), "cannot link " + path.string());
      }
    }
    const fs::path ref = root_ / "refs" / file.revision;
    if (file.revision != commit && ReadFile(ref).value_or("") != commit) {
      fs::create_directories(ref.parent_path());
      RETURN_IF_ERROR(WriteFile(ref, commit));
    }
    return path;
  }

 private:
  std::string GetCommit(const HubFile& file) const {
    return ReadFile(root_ / "refs" / file.revision).value_or(file.revision);
  }
  fs::path GetAbsenceMarker(const HubFile& file) const {
    return root_ / ".no_exist" / GetCommit(file) / file.name;
  }

  fs::path root_;
};

struct FileMetadata {
  std::string url, commit, hash;
  int64_t size = 0;
};

absl::StatusOr<FileMetadata> FetchFileMetadata(const HubOptions& options, const HubFile& file) {
  FileMetadata metadata{.url = absl::StrCat(options.endpoint, "/", file.repo, "/resolve/",
                                            file.revision, "/", file.name)};
  ASSIGN_OR_RETURN(HttpHeaders headers, HttpHead(metadata.url, options.http));
  // A large file is a redirect to storage, and the x-linked headers of the redirect describe it.
  const auto get_header = [&](const std::string& name, const std::string& fallback_name) {
    return headers.contains(name) ? headers[name] : headers[fallback_name];
  };
  metadata.commit = headers["x-repo-commit"];
  metadata.hash =
      absl::StrReplaceAll(get_header("x-linked-etag", "etag"), {{"W/", ""}, {"\"", ""}});
  if (!IsHash(metadata.commit) || !IsHash(metadata.hash) ||
      !absl::SimpleAtoi(get_header("x-linked-size", "content-length"), &metadata.size)) {
    return absl::UnavailableError(metadata.url + ": the answer has no commit, checksum or size");
  }
  return metadata;
}

absl::Status DownloadBlob(const HubOptions& options, const HubFile& file,
                          const FileMetadata& metadata, const fs::path& blob) {
  fs::create_directories(blob.parent_path());
  ASSIGN_OR_RETURN(AtomicFile out, AtomicFile::Create(blob));
  Digest digest(file.sha256.empty() ? metadata.hash : file.sha256, metadata.size);
  int64_t received_bytes = 0;
  RETURN_IF_ERROR(HttpGet(metadata.url, options.http, [&](std::string_view bytes) {
    received_bytes += std::ssize(bytes);
    if (received_bytes > metadata.size)
      return absl::DataLossError(metadata.url + ": longer than announced");
    digest.Add(bytes);
    if (options.on_progress) options.on_progress(file.name, received_bytes, metadata.size);
    return out.Append(bytes);
  }));
  RETURN_IF_ERROR(AddErrorContext(metadata.url, digest.Check()));
  return std::move(out).Commit();
}

absl::StatusOr<fs::path> FetchFile(const HubOptions& options, const HubFile& file) {
  const RepoCache cache(options, file.repo);
  if (options.offline) return AddErrorContext("HF_HUB_OFFLINE is set", cache.Find(file));
  if (!file.sha256.empty()) {
    if (auto cached = cache.Find(file); cached.ok()) return cached;
  }
  const absl::StatusOr<FileMetadata> metadata = FetchFileMetadata(options, file);
  if (absl::IsUnavailable(metadata.status())) {
    if (auto cached = cache.Find(file); cached.ok() || absl::IsNotFound(cached.status()))
      return cached;
  }
  if (absl::IsNotFound(metadata.status())) cache.MarkAbsent(file);
  RETURN_IF_ERROR(metadata.status());
  const fs::path blob = cache.GetBlobPath(metadata->hash);
  if (!VerifyFile(blob, file.sha256.empty() ? metadata->hash : file.sha256).ok()) {
    RETURN_IF_ERROR(DownloadBlob(options, file, *metadata, blob));
  }
  return cache.LinkSnapshot(file, metadata->commit, metadata->hash);
}

}  // namespace

HubOptions HubOptions::FromEnvironment() {
  HubOptions options;
  const fs::path user_cache =
      GetEnvironmentVariable({"XDG_CACHE_HOME"}, GetEnvironmentVariable({"HOME"}, ".") + "/.cache");
  const fs::path home = GetEnvironmentVariable({"HF_HOME"}, user_cache / "huggingface");
  options.cache = GetEnvironmentVariable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
  options.endpoint =
      absl::StripSuffix(GetEnvironmentVariable({"HF_ENDPOINT"}, options.endpoint), "/");
  const std::string offline = absl::AsciiStrToLower(GetEnvironmentVariable({"HF_HUB_OFFLINE"}));
  options.offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true";
  options.http.token = absl::StripAsciiWhitespace(GetEnvironmentVariable(
      {"HF_TOKEN"},
      ReadFile(GetEnvironmentVariable({"HF_TOKEN_PATH"}, home / "token")).value_or("")));
  options.http.ca_file = GetEnvironmentVariable(
      {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, FindSystemCaBundle());
  if (int64_t seconds = 0;
      absl::SimpleAtoi(GetEnvironmentVariable({"HF_HUB_DOWNLOAD_TIMEOUT"}), &seconds)) {
    options.http.stall_seconds = seconds;
  }
  return options;
}

absl::StatusOr<fs::path> FetchFromHub(const HubOptions& options, const HubFile& file) {
  try {
    return FetchFile(options, file);
  } catch (const fs::filesystem_error& error) {
    return absl::ErrnoToStatus(error.code().value(), "cannot use " + error.path1().string());
  }
}

}  // namespace recon::model
