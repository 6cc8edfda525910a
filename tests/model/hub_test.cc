#include "server/model/weights/hub.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <map>
#include <sstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "common/files.h"
#include "server/model/weights/models.h"
#include "tests/support/testing.h"

namespace recon::model {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using absl_testing::StatusIs;
using testing::HasSubstr;

// Hashes of "abc", from sha256sum and git hash-object.
constexpr const char* kSha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
constexpr const char* kGitHash = "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f";
constexpr const char* kCommit = "0123456789012345678901234567890123456789";

// An HTTP server on loopback with preconfigured responses.
class MockHost {
 public:
  MockHost() : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener_, generic, size) != 0 || listen(listener_, 8) != 0)
      throw std::runtime_error("cannot listen on a loopback port");
    getsockname(listener_, generic, &size);
    url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept(listener_, nullptr, nullptr)) >= 0; close(peer))
        HandleRequest(peer);
    });
  }
  ~MockHost() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  const std::string& url() const { return url_; }
  void Serve(const std::string& path, const std::string& head, const std::string& body = "") {
    const absl::MutexLock lock(mutex_);
    responses_[path] = {head, body};
  }
  // Returns the requests received since the previous call.
  std::string TakeLog() {
    const absl::MutexLock lock(mutex_);
    return std::exchange(log_, "");
  }

 private:
  void HandleRequest(int peer) {
    std::string request, method, path;
    for (char c = 0; !request.ends_with("\r\n\r\n") && read(peer, &c, 1) == 1;) request += c;
    std::istringstream(request) >> method >> path;
    const absl::MutexLock lock(mutex_);
    log_ += request;
    const auto& [head, body] = responses_.try_emplace(path, "404 Not Found", "").first->second;
    const std::string response = absl::StrCat("HTTP/1.1 ", head, "\r\nConnection: close\r\n\r\n",
                                              method == "GET" ? body : "");
    send(peer, response.data(), response.size(), MSG_NOSIGNAL);
  }

  int listener_;
  std::string url_;
  std::thread thread_;
  absl::Mutex mutex_;
  std::map<std::string, std::pair<std::string, std::string>> responses_;
  std::string log_;
};

class HubTest : public testing::Test {
 protected:
  // Serves `name` as the hub serves a large file: with a redirect to a storage host.
  void ServeLargeFile(const std::string& name, const std::string& body) {
    hub_.Serve("/a/b/resolve/main/" + name,
               absl::StrCat("302 Found\r\nLocation: ", storage_.url(),
                            "/blob\r\nX-Repo-Commit: ", kCommit, "\r\nX-Linked-ETag: \"", kSha256,
                            "\"\r\nX-Linked-Size: 3\r\nContent-Length: 0"));
    storage_.Serve("/blob", "200 OK\r\nETag: \"other\"\r\nContent-Length: 3", body);
  }
  void ServeSmallFile(const std::string& name, const std::string& etag = kGitHash) {
    hub_.Serve("/a/b/resolve/main/" + name,
               absl::StrCat("200 OK\r\nX-Repo-Commit: ", kCommit, "\r\nETag: W/\"", etag,
                            "\"\r\nContent-Length: 3"),
               "abc");
  }
  int64_t CountCachedFiles() const {
    return std::ranges::count_if(fs::recursive_directory_iterator(directory_.path()),
                                 [](const auto& entry) { return !entry.is_directory(); });
  }

  MockHost hub_, storage_;
  TempDirectory directory_;
  HubOptions options_{.endpoint = hub_.url(), .cache = directory_.path()};
  HubFile file_{"a/b", "w.pt"};
};

TEST_F(HubTest, UsesHubCacheLayoutAndDoesNotSendTokenToStorageHost) {
  ServeLargeFile("w.pt", "abc");
  options_.http.token = "secret";
  int64_t reported = 0;
  options_.on_progress = [&](const std::string&, int64_t done, int64_t) { reported = done; };
  const fs::path path = GetValueOrThrow(FetchFromHub(options_, file_)),
                 repo = directory_ / "models--a--b";
  EXPECT_EQ(path, repo / "snapshots" / kCommit / "w.pt");
  EXPECT_EQ(fs::read_symlink(path), fs::path("../../blobs") / kSha256);
  EXPECT_EQ(GetValueOrThrow(ReadFile(path)), "abc");
  EXPECT_EQ(GetValueOrThrow(ReadFile(repo / "refs/main")), kCommit);
  EXPECT_EQ(reported, 3);
  EXPECT_THAT(hub_.TakeLog(), HasSubstr("Bearer secret"));
  EXPECT_THAT(storage_.TakeLog(),
              testing::AllOf(HasSubstr("GET"), testing::Not(HasSubstr("secret"))));
}

TEST_F(HubTest, DoesNotCacheCorruptOrTruncatedDownload) {
  ServeLargeFile("w.pt", "abd");
  EXPECT_THAT(FetchFromHub(options_, file_), StatusIs(StatusCode::kDataLoss, HasSubstr(kSha256)));
  ServeLargeFile("w.pt", "ab");
  EXPECT_THAT(FetchFromHub(options_, file_), StatusIs(StatusCode::kUnavailable, HasSubstr("w.pt")));
  ServeLargeFile("w.pt", "abc");
  file_.sha256 = std::string(64, '0');
  EXPECT_THAT(FetchFromHub(options_, file_),
              StatusIs(StatusCode::kDataLoss, HasSubstr(file_.sha256)));
  ServeSmallFile("w.pt", "../../escape");
  EXPECT_THAT(FetchFromHub(options_, file_),
              StatusIs(StatusCode::kUnavailable, HasSubstr("checksum")));
  EXPECT_EQ(CountCachedFiles(), 0);
}

TEST_F(HubTest, PinnedFileNeedsNoNetworkUnlessCachedCopyIsCorrupt) {
  ServeLargeFile("w.pt", "abc");
  file_.sha256 = kSha256;
  const fs::path path = GetValueOrThrow(FetchFromHub(options_, file_));
  hub_.TakeLog();
  EXPECT_EQ(GetValueOrThrow(FetchFromHub(options_, file_)), path);
  EXPECT_EQ(hub_.TakeLog(), "");
  GetValueOrThrow(WriteFile(path, "bad"));
  EXPECT_EQ(GetValueOrThrow(ReadFile(GetValueOrThrow(FetchFromHub(options_, file_)))), "abc");
}

TEST_F(HubTest, UsesTheCacheWhenOfflineOrWhenTheHubIsDown) {
  ServeSmallFile("w.pt");
  const fs::path path = GetValueOrThrow(FetchFromHub(options_, file_));
  hub_.Serve("/a/b/resolve/main/w.pt", "503 Service Unavailable");
  EXPECT_EQ(GetValueOrThrow(FetchFromHub(options_, file_)), path);
  hub_.TakeLog();
  options_.offline = true;
  EXPECT_EQ(GetValueOrThrow(FetchFromHub(options_, file_)), path);
  EXPECT_THAT(FetchFromHub(options_, {"a/b", "other"}),
              StatusIs(StatusCode::kUnavailable, HasSubstr("HF_HUB_OFFLINE")));
  EXPECT_EQ(hub_.TakeLog(), "");
}

TEST_F(HubTest, LocatesPipelineFilesAndReportsUnknownModel) {
  ServeSmallFile("unet/config.json");
  ServeLargeFile("unet/diffusion_pytorch_model.bin", "abc");
  const ModelFiles files = GetValueOrThrow(LocateModel("a/b", options_));
  EXPECT_EQ(GetValueOrThrow(ReadFile(files.config)), "abc");
  EXPECT_EQ(files.weights.extension(), ".bin");
  EXPECT_THAT(LocateModel("a/missing", options_),
              StatusIs(StatusCode::kNotFound, HasSubstr("404")));
  EXPECT_THAT(LocateModel("genral", options_),
              StatusIs(StatusCode::kNotFound, HasSubstr("general, ffhq")));
}

TEST_F(HubTest, UnavailableSchedulerConfigIsAnError) {
  ServeSmallFile("config.json");
  ServeLargeFile("diffusion_pytorch_model.safetensors", "abc");
  hub_.Serve("/a/b/resolve/main/scheduler/scheduler_config.json", "429 Too Many Requests");
  EXPECT_THAT(LocateModel("a/b", options_),
              StatusIs(StatusCode::kUnavailable, HasSubstr("HTTP 429")));
  options_.offline = true;
  EXPECT_THAT(LocateModel("a/b", options_),
              StatusIs(StatusCode::kUnavailable, HasSubstr("not cached")));
}

TEST_F(HubTest, ModelWithCachedSchedulerAbsenceLoadsOffline) {
  ServeSmallFile("config.json");
  ServeLargeFile("diffusion_pytorch_model.safetensors", "abc");
  GetValueOrThrow(LocateModel("a/b", options_));
  options_.offline = true;
  EXPECT_EQ(GetValueOrThrow(LocateModel("a/b", options_)).scheduler, "");
}

TEST_F(HubTest, VerifiesXetLinkedBlobAgainstBlobName) {
  ServeLargeFile("w.pt", "abc");
  const fs::path path = GetValueOrThrow(FetchFromHub(options_, file_));
  const fs::path blob = fs::canonical(path);
  const fs::path xet_file = directory_ / std::string(64, 'e');
  fs::rename(blob, xet_file);
  fs::create_symlink(xet_file, blob);
  options_.offline = true;
  EXPECT_EQ(GetValueOrThrow(FetchFromHub(options_, file_)), path);
  GetValueOrThrow(WriteFile(xet_file, "abd"));
  EXPECT_THAT(FetchFromHub(options_, file_), StatusIs(StatusCode::kDataLoss, HasSubstr(kSha256)));
}

TEST_F(HubTest, PipelineComponentUsesPipelineScheduler) {
  for (const char* name :
       {"model_index.json", "unet/config.json", "scheduler/scheduler_config.json",
        "unet/diffusion_pytorch_model.safetensors"}) {
    fs::create_directories(fs::path(directory_ / name).parent_path());
    GetValueOrThrow(WriteFile(directory_ / name, name));
  }
  for (const char* model : {"", "unet", "unet/", "unet/diffusion_pytorch_model.safetensors"}) {
    EXPECT_EQ(GetValueOrThrow(
                  ReadFile(GetValueOrThrow(LocateModel(directory_ / model, options_)).scheduler)),
              "scheduler/scheduler_config.json");
  }
  fs::remove_all(directory_ / "scheduler");
  EXPECT_THAT(LocateModel(directory_ / "unet", options_),
              StatusIs(StatusCode::kNotFound, HasSubstr("scheduler")));
}

}  // namespace
}  // namespace recon::model
