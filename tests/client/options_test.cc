#include "client/cli/commands.h"

#include "absl/strings/str_split.h"
#include "client/cli/exit_code.h"
#include "client/cli/requests.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

std::variant<CommandOptions, int> ParseArguments(const std::string& command_line) {
  std::vector<std::string> words = absl::StrSplit("recon " + command_line, ' ');
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  return ParseCommandLine(static_cast<int>(arguments.size()), arguments.data());
}

std::variant<CommandOptions, int> ParseDeblurFlags(const std::string& flags) {
  return ParseArguments("deblur /dev/null -o a.png " + flags);
}

template <class Options>
Options ParseOptions(const std::string& command_line) {
  return std::get<Options>(std::get<CommandOptions>(ParseArguments(command_line)));
}

absl::StatusOr<v1::ReconstructRequest> BuildRequest(const std::string& flags) {
  auto options = std::get<RestoreOptions>(std::get<CommandOptions>(ParseDeblurFlags(flags)));
  options.job.input = options.inputs[0];
  return MakeReconstructRequest(options);
}

TEST(OptionsTest, ReturnsTheOptionsOfTheSelectedCommand) {
  EXPECT_EQ(ParseOptions<RestoreOptions>("sample -o a.png").task, RestoreTask::kSample);
  EXPECT_EQ(ParseOptions<DegradeOptions>("degrade a.png -o b.png").job.output.path, "b.png");
  EXPECT_EQ(ParseOptions<ScoreOptions>("score a.png b.png").reference, "b.png");
  EXPECT_EQ(ParseOptions<CompareOptions>("compare in -o out").output_directory, "out");
  EXPECT_TRUE(ParseOptions<InfoOptions>("info --json").json);
  EXPECT_TRUE(ParseOptions<HealthOptions>("health --tls").server.connection.tls);
}

TEST(OptionsTest, RejectsNumbersThatAreNotPlainDecimals) {
  for (const char* flags : {"--gaussian 1,5", "--noise 0,01", "--defocus 2_5", "--steps 1,0",
                            "--seed 0x10", "--seed -1", "--timeout 1,5", "--jpeg-quality 9,0",
                            "--samples 1'0", "--noise nan", "--motion 9,5,30"}) {
    const auto parsed = ParseDeblurFlags(flags);
    EXPECT_THAT(parsed, testing::VariantWith<int>(kExitInvalidArgument)) << flags;
  }
  EXPECT_THAT(BuildRequest("--solver dps --zeta 0,5"), IsInvalid("--zeta: is 0,5"));
}

TEST(OptionsTest, ReadsLeadingZerosAsDecimal) {
  const v1::ReconstructRequest request = GetValueOrThrow(BuildRequest(
      "--seed 010 --steps 020 --gaussian 01.5 --region 010,0,08,9 --solver sdedit --repeats 010"));
  EXPECT_EQ(request.seed(), 10);
  EXPECT_EQ(request.solver().steps(), 20);
  EXPECT_EQ(request.degradation().blur().gaussian_std(), 1.5);
  EXPECT_EQ(request.region().x(), 10);
  EXPECT_EQ(request.solver().sdedit().repeats(), 10);
}

TEST(OptionsTest, ParsesSeedAndNoiseAtFullPrecision) {
  const v1::ReconstructRequest request =
      GetValueOrThrow(BuildRequest("--seed 18446744073709551615 --noise 0.012345678901234567"));
  EXPECT_EQ(request.seed(), UINT64_MAX);
  EXPECT_EQ(request.degradation().noise(), 0.012345678901234567);
}

}  // namespace
}  // namespace recon
