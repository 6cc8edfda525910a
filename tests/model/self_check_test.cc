#include "server/model/self_check.h"

#include "server/model/unet_builder.h"
#include "tests/support/altered_kernels.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::model {
namespace {

using absl_testing::StatusIs;
using testing::HasSubstr;

template <class Tuned>
CheckedUNet RunSelfCheck() {
  const UNetConfig config = SmallConfig(UNetConfig::Family::kAdm);
  return GetValueOrThrow(
      BuildCheckedUNet(config, MakeRandomWeights(config, 1), std::make_shared<Tuned>()));
}

template <class Tuned>
void ExpectRejected(const std::string& reason) {
  const CheckedUNet checked = RunSelfCheck<Tuned>();
  EXPECT_THAT(checked.rejection, StatusIs(absl::StatusCode::kInternal, HasSubstr(reason)));
  EXPECT_EQ(checked.unet->kernels().name(), "reference");
}

TEST(SelfCheckTest, AcceptsCorrectKernels) {
  const CheckedUNet checked = RunSelfCheck<AlteredKernels>();
  ABSL_EXPECT_OK(checked.rejection);
  EXPECT_EQ(checked.unet->kernels().name(), "altered");
}

TEST(SelfCheckTest, RejectsKernelsThatAreIncorrectOnlyWhenBatched) {
  struct Tuned : AlteredKernels {
    at::Tensor Attend(const kernels::AttentionInput& input) const override {
      return AlteredKernels::Attend(input).flip(0);
    }
  };
  ExpectRejected<Tuned>("at 48x84, the output differs");
}

TEST(SelfCheckTest, RejectsNanGradient) {
  struct Tuned : AlteredKernels {
    std::array<at::Tensor, 3> AttendBackward(const kernels::AttentionInput& /*input*/,
                                             const at::Tensor& gradient) const override {
      return {gradient * NAN, gradient.clone(), gradient.clone()};
    }
  };
  ExpectRejected<Tuned>("the gradient differs");
}

TEST(SelfCheckTest, RejectsOperationsThatCannotBeRecorded) {
  struct Tuned : AlteredKernels {
    std::function<void()> Record(const std::function<void()>& /*work*/) const override {
      throw std::runtime_error("no graphs");
    }
  };
  ExpectRejected<Tuned>("no graphs");
}

}  // namespace
}  // namespace recon::model
