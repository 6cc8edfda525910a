#include "server/image_metrics/psnr_ssim.h"

#include "server/image_metrics/lpips.h"
#include "tests/support/testing.h"

namespace recon::image_metrics {
namespace {

TEST(QualityTest, MatchesScikitImage) {
  const at::Tensor i = at::arange(3 * 50 * 20, at::kDouble).view({3, 50, 20});
  const at::Tensor a = 0.5 + 0.4 * (0.05 * i).sin(), b = a + 0.1 * (0.0003 * i * i).cos();
  EXPECT_NEAR(ComputePsnr(a.to(at::kFloat), b.to(at::kFloat)), 22.97211, 1e-4);
  EXPECT_NEAR(ComputeSsim(a.to(at::kFloat), b.to(at::kFloat)).value_or(0), 0.9698041, 1e-6);
}

TEST(QualityTest, EqualImagesHaveInfinitePsnrAndTinyImagesHaveNoSsim) {
  const at::Tensor image = at::rand({1, 6, 40});
  EXPECT_EQ(ComputePsnr(image, image), INFINITY);
  EXPECT_EQ(ComputeSsim(image, image), std::nullopt);
}

// `./dev peers` compares LPIPS on the real VGG-16 weights with the authors' package.
TEST(LpipsTest, ResultIsIndependentOfTileSize) {
  model::StateDict trunk;
  int64_t in = 3;
  for (const int index : {0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28}) {
    const int64_t out = index < 5 ? 64 : index < 10 ? 128 : index < 17 ? 256 : 512;
    const std::string name = "features." + std::to_string(index);
    trunk[name + ".weight"] =
        at::randn({out, in, 3, 3}) * std::sqrt(2.0 / 9 / static_cast<double>(in));
    trunk[name + ".bias"] = at::zeros({out});
    in = out;
  }
  const Lpips untiled = GetValueOrThrow(Lpips::Make(trunk)),
              tiled = GetValueOrThrow(Lpips::Make(trunk, 128));
  for (const auto& [height, width] : {std::pair(19, 263), {301, 16}}) {
    const at::Tensor a = at::rand({3, height, width}), b = at::rand_like(a);
    EXPECT_NEAR(tiled(a, b).value_or(0) / untiled(a, b).value_or(NAN), 1, 1e-5);
    EXPECT_EQ(untiled(a, a), 0);
  }
  EXPECT_EQ(untiled(at::ones({3, 15, 40}), at::ones({3, 15, 40})), std::nullopt);
}

}  // namespace
}  // namespace recon::image_metrics
