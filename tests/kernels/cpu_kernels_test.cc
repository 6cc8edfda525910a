#include "server/kernels/cpu/cpu_kernels.h"

#include <ATen/Parallel.h>
#include <hwy/targets.h>

#include "absl/strings/str_format.h"
#include "server/kernels/cpu/blocks.h"
#include "server/kernels/cpu/workspace.h"
#include "tests/support/kernel_trials.h"
#include "tests/support/testing.h"

namespace recon::kernels {
namespace {

// A Highway target (instruction set) and a precision.
using Variant = std::tuple<int64_t, Precision>;

constexpr std::array kTolerances = {2e-5, 3e-3, 1.5e-2};  // Indexed by Precision.

class CpuKernelsTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override {
    const auto [target, precision] = GetParam();
    if ((hwy::SupportedTargets() & target) == 0) GTEST_SKIP() << "not on this processor";
    hwy::SetSupportedTargetsForTest(target);
    tuned_ = MakeCpuKernels(precision);
    ASSERT_THAT(tuned_->name(), testing::HasSubstr(hwy::TargetName(target)));
  }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    at::set_num_threads(original_thread_count_);
  }

  double tolerance() const { return kTolerances.at(static_cast<size_t>(tuned_->precision())); }

  KernelTrials MakeTrials() const {
    return {*tuned_, {}, [this](const std::string& description, double error) {
              EXPECT_LT(error, tolerance()) << description;
            }};
  }

  std::shared_ptr<const Kernels> tuned_;

 private:
  int original_thread_count_ = at::get_num_threads();
};

TEST_P(CpuKernelsTest, ConvMatchesTheReferenceOnRandomShapes) {
  KernelTrials trials = MakeTrials();
  for (int trial = 0; trial < 120; ++trial) {
    at::set_num_threads(static_cast<int>(trials.DrawInteger(1, 3)));
    trials.RunConvTrial();
  }
}

TEST_P(CpuKernelsTest, AttentionMatchesTheReferenceOnRandomWindows) {
  KernelTrials trials = MakeTrials();
  for (int trial = 0; trial < 24; ++trial) {
    at::set_num_threads(static_cast<int>(trials.DrawInteger(1, 4)));
    trials.RunAttentionTrial(80);
  }
}

TEST_P(CpuKernelsTest, ConvIsBitwiseDeterministic) {
  const auto conv = tuned_->MakeConv(
      {.norm = GroupNorm{at::ones({32}), at::zeros({32}), 4}, .weight = at::randn({32, 32, 3, 3})});
  const ConvInput input{.sources = {tuned_->Import(at::randn({1, 100, 90, 32}))}};
  const Features first = conv->Forward(input);
  for (int i = 0; i < 5; ++i) {
    const Features repeated = conv->Forward(input);
    EXPECT_TRUE(repeated.values.equal(first.values) && repeated.moments.equal(first.moments));
  }
}

// Parallel row and column vectors are the worst case for overflow of the int16 sums, and a single
// large element is the worst case for the int16 range.
TEST_P(CpuKernelsTest, ConvDoesNotOverflowOnWorstCaseInputs) {
  for (const double magnitude : {1e-12, 1.0, 1e12}) {
    for (const at::Tensor& row : {at::ones({1024}), -at::eye(1, 1024)[0]}) {
      const auto conv = tuned_->MakeConv({.weight = row.view({1, -1, 1, 1})});
      const Features x = tuned_->Import(magnitude * row.view({1, 1, 1, -1}));
      const at::Tensor actual = conv->Forward({.sources = {x}}).values.flatten() / magnitude;
      EXPECT_LT(ComputeRelativeError(actual, row.square().sum(0, true)), tolerance());
    }
  }
}

TEST_P(CpuKernelsTest, ConvPropagatesNonFiniteInputs) {
  const auto conv = tuned_->MakeConv({.weight = at::randn({8, 32, 3, 3})});
  for (const float non_finite : {NAN, INFINITY}) {
    const at::Tensor x = at::randn({1, 16, 16, 32});
    x[0][5][5][7] = non_finite;
    EXPECT_FALSE(conv->Forward({.sources = {tuned_->Import(x)}})
                     .values[0][5][5]
                     .isfinite()
                     .any()
                     .item<bool>());
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuKernelsTest,
                         testing::Combine(testing::Values(HWY_SSE2, HWY_AVX2, HWY_AVX3, HWY_AVX3_DL,
                                                          HWY_AVX3_SPR),
                                          testing::ValuesIn(kPrecisions)),
                         [](const auto& info) {
                           return absl::StrFormat("%s_%s", hwy::TargetName(std::get<0>(info.param)),
                                                  GetPrecisionName(std::get<1>(info.param)));
                         });

TEST(PlanTasksTest, CoversEachOutputOnceAndScalesTaskCountWithThreads) {
  const cpu::BlockingParams blocking{24, 32, 4, 4, 64, 40};
  for (const int64_t threads : {1, 2, 7, 16, 64}) {
    for (const auto& [height, width] : {std::pair(32, 32), {33, 70}, {256, 256}}) {
      const at::Tensor coverage = at::zeros({height, width, 200});
      const auto tasks = cpu::PlanTasks(height, width, 200, blocking, threads);
      for (const auto& [block, begin, end, sums] : tasks) {
        coverage.narrow(0, block.y, block.height)
            .narrow(1, block.x, block.width)
            .slice(2, begin, end) += 1;
      }
      EXPECT_TRUE(coverage.equal(at::ones_like(coverage)));
      EXPECT_GE(4 * std::ssize(tasks), 3 * threads) << height << "x" << width;
    }
  }
}

TEST(WorkspaceTest, CoalescesAndReusesFreedBlocks) {
  constexpr size_t kSize = size_t{100} << 20;  // Larger than any free block left by other tests.
  auto a = cpu::AllocateWorkspace(kSize), b = cpu::AllocateWorkspace(kSize);
  auto c = cpu::AllocateWorkspace(kSize);
  const auto guard_block = cpu::AllocateWorkspace(kSize);
  const void* start = a.get();
  a.reset();
  c.reset();
  b.reset();
  EXPECT_EQ(cpu::AllocateWorkspace(3 * kSize).get(), start);
}

}  // namespace
}  // namespace recon::kernels
