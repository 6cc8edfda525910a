#include "server/inpainting/offset_fill.h"

#include "server/inpainting/damage_detection.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"
#include "tests/support/testing.h"

namespace recon::inpainting {
namespace {

struct Fill {
  at::Tensor image;
  at::Tensor seam_mask;
};

// The hole's estimate is `estimate`, which is broadcast.
Fill FillHole(const at::Tensor& image, const Rect& hole, const at::Tensor& estimate) {
  Fill fill{image.clone()};
  const at::Tensor known_mask = at::ones({1, image.size(1), image.size(2)});
  tensor::Crop(known_mask, hole).zero_();
  tensor::Crop(fill.image, hole).copy_(estimate);
  const Rect crop = hole.ExpandBy(24).IntersectWith(tensor::GetBounds(image));
  tensor::RunToCompletion(FillByOffsets(
      {fill.image, known_mask, crop, tensor::Crop(known_mask, crop) == 0}, fill.seam_mask));
  return fill;
}

double ComputeRmsError(const at::Tensor& actual, const at::Tensor& expected, const Rect& rect) {
  return tensor::Crop(actual - expected, rect).square().mean().sqrt().item<double>();
}

TEST(OffsetFillTest, ContinuesAPeriodicPatternUnderABrightnessRamp) {
  const at::Tensor ramp = at::linspace(-0.1, 0.1, 253).expand({3, 221, 253});
  const at::Tensor tile = tensor::Resize(at::rand({3, 6, 8}), 17, 23);
  const at::Tensor image = (tile - tile.mean({1, 2}, true)).repeat({1, 13, 11}) + ramp;
  for (const Rect hole : {Rect{70, 80, 75, 90}, Rect{0, 0, 50, 50}}) {
    const Fill fill = FillHole(image, hole, tensor::Crop(ramp, hole));
    EXPECT_LT(ComputeRmsError(fill.image, image, hole), 0.03);
    EXPECT_LT(fill.seam_mask.count_nonzero().item<int64_t>(), hole.area() / 50);
  }
}

TEST(OffsetFillTest, MatchesTheAdjacentTextureAndKeepsKnownPixels) {
  const at::Tensor image = at::zeros({3, 160, 300});
  tensor::Crop(image, {0, 0, 160, 150}).normal_(0, 0.1);
  const Rect hole{60, 90, 40, 120};
  const at::Tensor filled = FillHole(image, hole, at::zeros({})).image;
  EXPECT_NEAR(tensor::Crop(filled, {65, 95, 30, 30}).std().item<double>(), 0.09, 0.02);
  EXPECT_LT(tensor::Crop(filled, {65, 175, 30, 30}).std().item<double>(), 0.01);
  EXPECT_EQ(tensor::FindBounds((filled != image).any(0, true)).IntersectWith(hole),
            tensor::FindBounds((filled != image).any(0, true)));
}

TEST(OffsetFillTest, PixelsWithNoSourceKeepTheEstimateAndNeedRepair) {
  const Rect hole{0, 1, 8, 199};
  const Fill fill = FillHole(at::zeros({3, 8, 200}), hole, at::full({}, 0.5));
  const Rect distant{0, 150, 8, 50};
  EXPECT_NEAR(tensor::Crop(fill.image, distant).mean().item<double>(), 0.5, 0.01);
  EXPECT_TRUE(tensor::Crop(fill.seam_mask, distant).all().item<bool>());
}

at::Tensor Detect(const at::Tensor& image) {
  return DetectDamage(tensor::GetBounds(image),
                      [&](const Rect& tile) { return tensor::Crop(image, tile); });
}

at::Tensor MakeSmoothScene() {
  return tensor::Resize(0.3 + 0.4 * at::rand({3, 5, 9}), 300, 700) +
         0.005 * at::randn({3, 300, 700});
}

TEST(DamageDetectionTest, FindsSpecksOfBothPolaritiesAndAScratchAcrossTiles) {
  const at::Tensor image = MakeSmoothScene();
  const at::Tensor damaged = at::zeros({1, 300, 700}, at::kBool);
  const auto draw = [&](const Rect& rect, double value) {
    tensor::Crop(image, rect).fill_(value);
    tensor::Crop(damaged, rect).fill_(true);
  };
  draw({200, 450, 2, 230}, 0.95);
  for (int i = 0; i < 10; ++i) draw({40 + 9 * i, 30 + 63 * i, 4, 3}, i % 2 == 0 ? 0.95 : 0.05);
  const at::Tensor detected = Detect(image);
  EXPECT_FALSE((damaged & ~detected).any().item<bool>());
  EXPECT_FALSE((detected & ~tensor::DilateMask(damaged, 2)).any().item<bool>());
}

TEST(DamageDetectionTest, IgnoresColoredSpotsAndDenseStrokes) {
  const at::Tensor image = MakeSmoothScene();
  for (int i = 0; i < 10; ++i) {
    tensor::Crop(image, {30, 30 + 60 * i, 4, 4})
        .copy_(at::tensor({1.F, 0.8F, 0.1F}).view({3, 1, 1}));
  }
  for (int i = 0; i < 200; ++i)
    tensor::Crop(image, {150 + i / 40 * 14, 100 + i % 40 * 6, 9, 2}).fill_(0.1);
  EXPECT_FALSE(Detect(image).any().item<bool>());
}

}  // namespace
}  // namespace recon::inpainting
