#include "client/client.h"

#include <openssl/crypto.h>

#include "client/cli/running_statistics.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

TEST(RunningStatisticsTest, MatchesATwoPassComputation) {
  const at::Tensor samples = 0.9 + 0.01 * at::randn({7, 4, 5, 3});
  RunningStatistics statistics;
  for (const at::Tensor& sample : samples.unbind()) {
    const float* values = sample.const_data_ptr<float>();
    statistics.Add({4, 5, 3, {values, values + sample.numel()}});
  }
  EXPECT_LT(ComputeRelativeError(at::tensor(statistics.mean().values), samples.mean(0).flatten()),
            1e-6);
  EXPECT_LT(ComputeRelativeError(at::tensor(statistics.ComputeStandardDeviation().values),
                                 samples.var(0).mean(2).sqrt().flatten()),
            1e-4);
}

// OpenSSL reports a failure once its exit handler has run. Handlers run in reverse order.
TEST(ClientDeathTest, OpenSslStaysInitializedDuringExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto connect_and_exit = [] {
    std::atexit([] { _exit(OPENSSL_init_crypto(0, nullptr) == 1 ? 0 : 1); });
    const Client client("127.0.0.1:0");
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CRYPTO_STRINGS, nullptr);
    std::exit(2);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(connect_and_exit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace recon
