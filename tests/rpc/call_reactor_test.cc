// Clients that are slow to send their request or to read their result.
#include <grpcpp/impl/rpc_method.h>

#include "common/files.h"
#include "common/reasons.h"
#include "tests/support/replica.h"
#include "tests/support/testing.h"

namespace recon::rpc {
namespace {

// A Reconstruct call that has sent only its headers.
class StalledUpload {
 public:
  explicit StalledUpload(const Replica& replica)
      : channel_(grpc::CreateChannel(replica.address, grpc::InsecureChannelCredentials())),
        stream_(grpc::internal::ClientReaderWriterFactory<Request, v1::ReconstructResponse>::Create(
            channel_.get(),
            {"/recon.v1.Reconstructor/Reconstruct", grpc::internal::RpcMethod::BIDI_STREAMING},
            &context_)) {}

  absl::Status WaitForStatus() { return FromGrpc(stream_->Finish()); }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<Request, v1::ReconstructResponse>> stream_;
};

TEST(CallReactorTest, TokenIsCheckedBeforeTheRequestIsRead) {
  const std::string token_file = testing::TempDir() + "call_reactor_tokens";
  GetValueOrThrow(WriteFile(token_file, "secret\n"));
  const Replica replica({.access = {.token_file = token_file}});
  EXPECT_TRUE(HasReason(StalledUpload(replica).WaitForStatus(), kUnauthenticated));
}

TEST(CallReactorTest, SlowUploadsBeyondTheMemoryLimitGetARetryDelayAndTheOthersTimeOut) {
  const Replica replica({.max_memory = 2048 << 19, .client_timeout = absl::Milliseconds(400)});
  std::deque<StalledUpload> uploads;
  for (int i = 0; i < 6; ++i) uploads.emplace_back(replica);
  std::map<std::string, int> counts;
  for (StalledUpload& upload : uploads) {
    const absl::Status status = upload.WaitForStatus();
    ++counts[ReasonOf(status)];
    EXPECT_EQ(RetryAfter(status).has_value(), HasReason(status, kMemoryFull));
  }
  EXPECT_THAT(counts, testing::ElementsAre(testing::Pair("MEMORY_FULL", 2),
                                           testing::Pair("UPLOAD_TIMEOUT", 4)));
}

TEST(CallReactorTest, UnreadResultIsReleasedAfterTheClientTimeout) {
  Replica replica({.client_timeout = absl::Milliseconds(300)});
  Request request;
  *request.mutable_image() = MakeTensorImage(at::rand({1500, 1500, 3}));
  request.mutable_degradation()->mutable_mask()->mutable_box()->set_width(2);
  request.mutable_degradation()->mutable_mask()->mutable_box()->set_height(2);
  request.set_format(v1::FORMAT_FLOAT32);
  const auto stalled = replica.StartCall(request);
  replica.server->WaitUntilIdle(absl::Minutes(1));
  EXPECT_TRUE(absl::IsCancelled(stalled->Finish()));
}

}  // namespace
}  // namespace recon::rpc
