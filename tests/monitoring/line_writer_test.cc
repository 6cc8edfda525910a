#include "server/monitoring/line_writer.h"

#include <gmock/gmock.h>

#include <latch>

namespace recon::monitoring {
namespace {

using testing::Pair;

TEST(LineWriterTest, BlockedSinkBlocksNoCallerAndDroppedLinesAreCounted) {
  std::vector<std::pair<std::string, int64_t>> written;
  std::latch unblocked(1);
  {
    LineWriter writer(
        [&](const std::string& line, int64_t dropped_count) {
          unblocked.wait();
          written.emplace_back(line, dropped_count);
        },
        2);
    for (const char* line : {"a", "b", "c", "d", "e"}) writer.Write(line);
    writer.Flush(absl::Milliseconds(1));
    unblocked.count_down();
    writer.Flush(absl::Minutes(1));
    writer.Write("f");
  }
  EXPECT_THAT(written, testing::ElementsAre(Pair("a", 0), Pair("b", 0), Pair("f", 3)));
}

}  // namespace
}  // namespace recon::monitoring
