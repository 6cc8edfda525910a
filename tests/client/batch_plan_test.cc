#include "client/cli/batch_plan.h"

#include "common/files.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

std::string GetOutputPath(const JobOptions& job) { return job.output.path; }
std::string GetMaskPath(const JobOptions& job) { return job.degradation.mask; }

class BatchPlanTest : public testing::Test {
 protected:
  void CreateFiles(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      fs::create_directories(fs::path(directory_ / name).parent_path());
      GetValueOrThrow(WriteFile(directory_ / name, ""));
    }
  }

  // Returns the path that `get_path` selects from each item, relative to the directory.
  std::vector<std::string> GetPlannedPaths(std::string (*get_path)(const JobOptions&)) const {
    std::vector<std::string> paths;
    for (const BatchItem& item : GetValueOrThrow(PlanBatch(options_))) {
      paths.push_back(fs::path(get_path(item.options.job)).lexically_relative(directory_.path()));
    }
    return paths;
  }

  TempDirectory directory_;
  RestoreOptions options_{.job = {.output = {.path = directory_ / "out"}},
                          .inputs = {directory_ / "in"}};
};

TEST_F(BatchPlanTest, AcceptsReadableExtensionsAndWritesReadOnlyFormatsAsPng) {
  CreateFiles({"in/a.JPG", "in/b.jfif", "in/c.avif", "in/d.HEIC", "in/e.bmp", "in/f/g.png"});
  EXPECT_THAT(GetPlannedPaths(GetOutputPath),
              ElementsAre("out/a.JPG", "out/b.jfif", "out/c.png", "out/d.png"));
}

TEST_F(BatchPlanTest, RecursionMirrorsTheTreeWithoutItsOutputsOrLinkCycles) {
  CreateFiles({"in/a.png", "in/b/a.png", "in/out/a.png"});
  fs::create_directory_symlink(directory_ / "in", directory_ / "in/cycle");
  options_.recursive = true;
  options_.job.output.path = directory_ / "in/out";
  EXPECT_THAT(GetPlannedPaths(GetOutputPath), ElementsAre("in/out/a.png", "in/out/b/a.png"));
}

TEST_F(BatchPlanTest, MatchesMasksByNameAndFailsOnlyFilesWithoutOne) {
  CreateFiles({"in/a.jpg", "in/b/a.jpg", "in/c.jpg", "in/d.jpg", "in/e.jpg", "masks/a.png",
               "masks/b/a.jpg.png", "masks/c.jpg", "masks/c.png", "masks/e.png", "masks/e.tif"});
  options_.recursive = true;
  options_.job.degradation.mask = directory_ / "masks";
  EXPECT_THAT(GetPlannedPaths(GetMaskPath),
              ElementsAre("masks/a.png", "masks/b/a.jpg.png", "masks/c.jpg", "", ""));
  const std::vector<BatchItem> items = GetValueOrThrow(PlanBatch(options_));
  EXPECT_THAT(items[3].status, IsInvalid("no image named d.*"));
  EXPECT_THAT(items[4].status, IsInvalid("both"));
}

TEST_F(BatchPlanTest, RejectsCollidingOutputs) {
  CreateFiles({"in/a.heic", "in/a.png"});
  EXPECT_THAT(PlanBatch(options_).status(), IsInvalid("have the same output path"));
}

}  // namespace
}  // namespace recon
