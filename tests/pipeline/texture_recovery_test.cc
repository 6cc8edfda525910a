#include "server/pipeline/texture_recovery.h"

#include "server/tensor/image_ops.h"
#include "tests/support/testing.h"

namespace recon::pipeline {
namespace {

class TextureRecoveryTest : public testing::Test {
 protected:
  // Returns the squared error of `denoised` after the recovery, relative to the error before it.
  double MeasureErrorRatio(const at::Tensor& noisy, const at::Tensor& denoised) const {
    const at::Tensor recovered = denoised.clone();
    TextureRecoverer(noisy).AddTexture(recovered);
    return (at::mse_loss(recovered, clean_) / at::mse_loss(denoised, clean_)).item<double>();
  }

  const at::Tensor texture_ = tensor::Resize(0.02 * at::randn({1, 32, 32}), 127, 129);
  const at::Tensor clean_ = (0.5 + texture_).repeat({3, 1, 1});
  const at::Tensor noise_ = 0.02 * at::randn_like(clean_);
};

TEST_F(TextureRecoveryTest, RestoresTextureThatWasAttenuated) {
  EXPECT_LT(MeasureErrorRatio(clean_ + noise_, clean_ - 0.7 * texture_), 0.4);
}

TEST_F(TextureRecoveryTest, DoesNotRestoreNoiseThatIsIndependentOfTheTexture) {
  EXPECT_LT(MeasureErrorRatio(clean_ + noise_, clean_ + 0.002 * at::randn_like(clean_)), 1.02);
}

TEST(TextureRecovererTest, KeepsAFlatResultAtAnySize) {
  for (const int64_t height : {1, 2, 3, 9}) {
    const at::Tensor denoised = at::full({1, height, 5}, 0.5);
    TextureRecoverer(at::rand_like(denoised)).AddTexture(denoised);
    EXPECT_TRUE(denoised.equal(at::full_like(denoised, 0.5))) << height;
  }
}

}  // namespace
}  // namespace recon::pipeline
