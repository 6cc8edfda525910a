#include "tests/support/images.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

constexpr int64_t kSide = 96;

// Returns [1, H, W]: a disc's coverage of each pixel, with an edge of `edge_width` pixels.
at::Tensor DrawDisc(double center, double edge_width = 1e-6) {
  const at::Tensor offsets = at::arange(kSide) - center;
  return (0.5 + (15.3 - at::hypot(offsets, offsets.unsqueeze(1))) / edge_width)
      .clamp(0, 1)
      .unsqueeze(0);
}

at::Tensor Paint(const at::Tensor& coverage, const std::vector<float>& color) {
  return coverage * at::tensor(color).view({-1, 1, 1});
}

Image MakeMaskImage(const at::Tensor& values) { return MakeImage(values.round().to(at::kByte)); }

// Counts the pixels in which the extracted mask differs from `expected`.
int64_t CountErrors(const Image& mask, const at::Tensor& expected, bool is_inverted = false) {
  const at::Tensor actual =
      at::tensor(GetValueOrThrow(mask.ExtractPaintedMask(is_inverted))).view_as(expected);
  return (actual != (expected > 0.5)).sum().item<int64_t>();
}

TEST(MaskExtractionTest, ExtractsAdjacentStrokesOfAnyLabelOrColor) {
  const at::Tensor first = DrawDisc(30);
  const at::Tensor second = DrawDisc(45) * (1 - first);
  using Color = std::vector<float>;
  for (const auto& [bright, dark] :
       std::vector<std::pair<Color, Color>>{{{2}, {1}},
                                            {{255}, {1}},
                                            {{200}, {90}},
                                            {{255, 255, 255}, {0, 0, 100}},
                                            {{255, 0, 0, 255}, {0, 0, 0, 255}},
                                            {{255, 255}, {255, 60}}}) {
    EXPECT_EQ(
        CountErrors(MakeMaskImage(Paint(first, bright) + Paint(second, dark)), first + second), 0)
        << testing::PrintToString(dark);
  }
}

TEST(MaskExtractionTest, ThresholdsSoftEdgesAtHalfOfStrokeLevel) {
  for (const double edge_width : {1, 4, 12}) {
    const at::Tensor first = DrawDisc(24, edge_width);
    const at::Tensor second = DrawDisc(72, edge_width);
    EXPECT_LE(CountErrors(MakeMaskImage(255 * first + 81 * second), first + second), 8)
        << edge_width;
  }
}

TEST(MaskExtractionTest, IgnoresJpegRingingAndBackgroundNoise) {
  const at::Tensor strokes = DrawDisc(24) + DrawDisc(72);
  const at::Tensor values = 255 * DrawDisc(24) + 100 * DrawDisc(72);
  const std::string jpeg = GetValueOrThrow(MakeMaskImage(values).Encode(ImageFormat::kJpeg, 75));
  EXPECT_EQ(CountErrors(GetValueOrThrow(DecodeImage(jpeg)), strokes), 0);
  EXPECT_EQ(CountErrors(MakeMaskImage(values.maximum(at::randint(4, values.sizes()))), strokes), 0);
}

TEST(MaskExtractionTest, InvertedMaskExtractsStrokesOfAnyColorOnWhite) {
  const at::Tensor values =
      255 - Paint(DrawDisc(24), {255, 255, 255}) - Paint(DrawDisc(72), {0, 90, 90});
  EXPECT_EQ(CountErrors(MakeMaskImage(values), 1 - DrawDisc(24) - DrawDisc(72), true), 0);
}

TEST(MaskExtractionTest, RejectsAmbiguousMasks) {
  const Image cutout = MakeMaskImage(Paint(1 - DrawDisc(40), {0, 255}));
  EXPECT_THAT(cutout.ExtractPaintedMask(), IsInvalid("either could be"));
  EXPECT_EQ(CountErrors(cutout, 1 - DrawDisc(40), true), 0);
  EXPECT_THAT(MakeMaskImage(255 * at::rand({1, kSide, kSide})).ExtractPaintedMask(),
              IsInvalid("like a photo"));
}

}  // namespace
}  // namespace recon
