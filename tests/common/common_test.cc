#include <csignal>

#include "common/files.h"
#include "common/image/kernel_text.h"
#include "common/termination.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using absl_testing::StatusIs;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(FilesTest, DestinationIsUnchangedUntilCommit) {
  const TempDirectory directory;
  GetValueOrThrow(WriteFile(directory / "a", "old"));
  fs::permissions(directory / "a", fs::perms::owner_read | fs::perms::owner_write);
  GetValueOrThrow(GetValueOrThrow(AtomicFile::Create(directory / "a")).Append("dropped"));
  EXPECT_EQ(GetValueOrThrow(ReadFile(directory / "a")), "old");
  GetValueOrThrow(WriteFile(directory / "a", "new"));
  EXPECT_EQ(GetValueOrThrow(ReadFile(directory / "a")), "new");
  EXPECT_EQ(fs::status(directory / "a").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(directory.path())), 1);
}

TEST(FilesDeathTest, TerminationLeavesNoUnfinishedFile) {
  const TempDirectory directory;
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    const auto write_until_signal = [&] {
      ExitOnTerminationSignal("stopped");
      AtomicFile file = GetValueOrThrow(AtomicFile::Create(directory / "a"));
      GetValueOrThrow(file.Append("half"));
      raise(signal);
      while (true) pause();
    };
    const auto has_expected_status = [&](int status) {
      return signal == SIGKILL ? WIFSIGNALED(status) : WEXITSTATUS(status) == 128 + signal;
    };
    EXPECT_EXIT(write_until_signal(), has_expected_status, "");
    EXPECT_TRUE(fs::is_empty(directory.path())) << signal;
  }
}

TEST(FilesTest, RejectsDirectoriesAndOversizedFiles) {
  const TempDirectory directory;
  EXPECT_THAT(WriteFile(directory.path(), ""), IsInvalid("not a file"));
  EXPECT_THAT(ReadFile(directory.path()),
              StatusIs(absl::StatusCode::kFailedPrecondition, HasSubstr("cannot read")));
  EXPECT_THAT(ReadFile("/dev/zero", 1 << 20), IsInvalid("limit of 1 MiB"));
}

TEST(KernelTextTest, ParsesAllSeparatorsAndLineEndings) {
  for (const char* text :
       {"0.5,1\n2,0", "\uFEFF0.5, 1\r\n2, 0\r\n\r\n", "0,5;1;\r2;0;\r;;\r",
        "# a comment\n  5e-1   1\n  2 0\n", "0,5\t1\n2\t0\n", "\"0.5\",\"1\"\n\"2\",\"0\"\n"}) {
    const Pixels kernel = GetValueOrThrow(ParseKernelText(text));
    EXPECT_EQ(kernel.width, 2) << text;
    EXPECT_THAT(kernel.values, ElementsAre(0.5, 1, 2, 0)) << text;
  }
}

TEST(KernelTextTest, SkipsRowAndColumnLabels) {
  for (const char* text : {
           "0,1,2\n0,.1,0\n.2,.3,.1\n0,.3,0",
           "0,0,.1,0\n1,.2,.3,.1\n2,0,.3,0",
           ",0,1,2\n0,0,.1,0\n1,.2,.3,.1\n2,0,.3,0",
           "0,1,2,3\n1,0,.1,0\n2,.2,.3,.1\n3,0,.3,0",
           "y/x;-1;0;1\n-1;0;0,1;0\n0;0,2;0,3;0,1\n1;0;0,3;0",
           "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",0,.1,0\n\"2\",.2,.3,.1\n\"3\",0,.3,0",
           "     0   1   2\n0  0.0 0.1 0.0\n1  0.2 0.3 0.1\n2  0.0 0.3 0.0",
           "PSF of lens 3\n,a,b,c\ntop,0,.1,0\nmiddle,.2,.3,.1\nbottom,0,.3,0",
           ",Unnamed: 0,0,1,2\n0,0,0,.1,0\n1,1,.2,.3,.1\n2,2,0,.3,0",
           ",,,\n,0,\"0,1\",0\n,\"0,2\",\"0,3\",\"0,1\"\n,0,\"0,3\",0",
       }) {
    const absl::StatusOr<Pixels> kernel = ParseKernelText(text);
    ABSL_ASSERT_OK(kernel) << text;
    EXPECT_EQ(kernel->width, 3) << text;
    EXPECT_THAT(kernel->values, ElementsAre(0, .1F, 0, .2F, .3F, .1F, 0, .3F, 0)) << text;
  }
}

TEST(KernelTextTest, DistinguishesIntegerLabelsFromWeightsByShape) {
  EXPECT_THAT(GetValueOrThrow(ParseKernelText("0,1,2\n1,2,1\n2,4,2\n1,2,1")).values,
              ElementsAre(1, 2, 1, 2, 4, 2, 1, 2, 1));
  EXPECT_THAT(GetValueOrThrow(ParseKernelText("1,2,3\n4,5,6\n7,8,9")).values,
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_THAT(ParseKernelText("0,1,2,3,4\n1,2,5,2,1\n0,1,1,1,0"), IsInvalid("labels or weights"));
  EXPECT_THAT(ParseKernelText("0,1,2,3\n1,1,2,1\n2,2,4,2\n3,1,2,1"),
              IsInvalid("labels or weights"));
  EXPECT_THAT(ParseKernelText(",2,1\n2,9,3\n1,4,0"), IsInvalid("line 1"));
  EXPECT_THAT(ParseKernelText("a,1,5\nb,3,1\nTotal,4,6"), IsInvalid("line 3: holds totals"));
}

TEST(KernelTextTest, ErrorsIncludeLineNumber) {
  EXPECT_THAT(ParseKernelText("1,2\n3,nan"), IsInvalid("line 2: has \"nan\""));
  EXPECT_THAT(ParseKernelText("1,2\n\n3"), IsInvalid("line 3: has 1 numbers"));
  EXPECT_THAT(ParseKernelText("#REF!,2\n3,4"), IsInvalid("line 1"));
  EXPECT_THAT(ParseKernelText("1,,2"), IsInvalid("line 1"));
  EXPECT_THAT(ParseKernelText("0,5 0,5"), IsInvalid("\"5 0\""));
  EXPECT_THAT(ParseKernelText("\n"), IsInvalid("no numbers"));
}

}  // namespace
}  // namespace recon
