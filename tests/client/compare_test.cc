#include "client/cli/compare/compare.h"

#include "client/cli/compare/report.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

using testing::HasSubstr;
using testing::Not;

StudyPlan PlanTwoMethods() {
  return GetValueOrThrow(PlanStudy({.tasks = {"box"}, .methods = {"dps", "dps:zeta=1,t0=0.5"}}));
}

ImageResults MakeResults(const std::string& name, double psnr) {
  Run run;
  run.score.set_psnr(psnr);
  return {.name = name, .tasks = {{.degraded_image = "png", .runs = {run, run}}}};
}

TEST(CompareTest, MethodSettingsOverrideTheSharedStepCount) {
  const StudyPlan plan = GetValueOrThrow(
      PlanStudy({.methods = {"score-ald:gamma-start=9,steps=4", "dps", "default"}, .steps = 7}));
  EXPECT_EQ(plan.tasks.size(), 3);
  EXPECT_EQ(plan.methods[0].solver.score_ald().gamma_start(), 9);
  EXPECT_EQ(plan.methods[0].solver.steps(), 4);
  EXPECT_EQ(plan.methods[1].solver.steps(), 7);
  EXPECT_EQ(plan.methods[2].solver.ByteSizeLong(), 0);
}

TEST(CompareTest, InvalidMethodOrTaskIsNamed) {
  EXPECT_THAT(PlanStudy({.methods = {"steps"}}), IsInvalid("steps is not a solver"));
  EXPECT_THAT(PlanStudy({.methods = {"dps:zeta=0,5"}}), IsInvalid("\"5\"; SETTING=VALUE"));
  EXPECT_THAT(PlanStudy({.methods = {"admm:zeta=1"}}), IsInvalid("is not a setting"));
  EXPECT_THAT(PlanStudy({.methods = {"dps:steps=x"}}), IsInvalid("steps: "));
  EXPECT_THAT(PlanStudy({.tasks = {"noise"}}), IsInvalid("\"noise\""));
}

TEST(ReportTest, EscapesFileNamesInCsvAndHtml) {
  const std::array images = {MakeResults("=1,\"<script>&.png", 20)};
  EXPECT_THAT(RenderCsvReport(PlanTwoMethods(), images),
              HasSubstr("\n\"'=1,\"\"<script>&.png\",box,input,"));
  const std::string html = RenderHtmlReport(PlanTwoMethods(), images, {});
  EXPECT_THAT(html, HasSubstr("&lt;script&gt;&amp;.png"));
  EXPECT_THAT(html, Not(HasSubstr("<script")));
}

TEST(ReportTest, ChartsMeansAndOmitsUnmeasuredMetrics) {
  const std::array images = {MakeResults("a", 20), MakeResults("b", 25)};
  const std::string html = RenderHtmlReport(PlanTwoMethods(), images, {});
  EXPECT_THAT(html, HasSubstr("dps<td><div style=\"width:100.0%\"></div><td>22.50"));
  EXPECT_THAT(html, Not(HasSubstr("LPIPS")));
}

TEST(ReportTest, FailedRunHasItsErrorAndNoMean) {
  std::array images = {MakeResults("a", 20), MakeResults("b", 25)};
  images[1].tasks[0].runs[1].status = absl::InternalError("x < y");
  EXPECT_THAT(RenderCsvReport(PlanTwoMethods(), images),
              HasSubstr("\n\"b\",box,\"dps:zeta=1,t0=0.5\",,,,,,,\"x < y\"\n"));
  const std::string html = RenderHtmlReport(PlanTwoMethods(), images, {});
  EXPECT_THAT(html, HasSubstr("t0=0.5<td>failed"));
  EXPECT_THAT(html, HasSubstr("Failed: x &lt; y"));
}

}  // namespace
}  // namespace recon
