#include "common/image/image.h"

#include "common/files.h"
#include "tests/support/images.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

Pixels MakePattern(int64_t channels) {
  Pixels pixels{40, 50, channels, {}};
  for (int64_t i = 0; i < channels * 40 * 50; ++i)
    pixels.values.push_back(static_cast<float>(i * 37 % 256) / 255);
  return pixels;
}

Pixels ReadAllPixels(const Image& image, Alpha alpha = Alpha::kIgnored) {
  return image.Read(image.bounds(), alpha);
}
Image EncodeAndDecode(const Image& image, ImageFormat format) {
  return GetValueOrThrow(DecodeImage(GetValueOrThrow(image.Encode(format))));
}

TEST(ImageTest, LosslessFormatsRoundTripAllSampleValues) {
  for (const auto format :
       {ImageFormat::kPng, ImageFormat::kWebp, ImageFormat::kTiff, ImageFormat::kNpy}) {
    EXPECT_THAT(ReadAllPixels(EncodeAndDecode(Image(MakePattern(3)), format)).values,
                testing::Pointwise(testing::FloatNear(1e-6), MakePattern(3).values));
  }
  EXPECT_EQ(EncodeAndDecode(Image(MakePattern(1)), ImageFormat::kPng).channels(), 1);
}

TEST(ImageTest, RejectsTruncatedFilesAndUnsupportedFormats) {
  for (const auto format : {ImageFormat::kPng, ImageFormat::kJpeg, ImageFormat::kWebp,
                            ImageFormat::kTiff, ImageFormat::kNpy}) {
    const std::string file = GetValueOrThrow(Image(MakePattern(3)).Encode(format));
    for (const size_t size : {size_t{9}, size_t{40}, file.size() * 2 / 3}) {
      EXPECT_THAT(DecodeImage(file.substr(0, size)), IsInvalid("")) << file.substr(0, 4);
    }
  }
  EXPECT_THAT(DecodeImage(""), IsInvalid("empty file"));
  EXPECT_THAT(DecodeImage(R"(<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>)"),
              IsInvalid("in the SVG format, which is not supported"));
  EXPECT_THAT(DecodeImage("GIF89a"), IsInvalid("in the GIF format"));
  EXPECT_THAT(DecodeImage("hello"), IsInvalid("not an image"));
}

TEST(ImageTest, RejectsOversizedImageFromHeader) {
  std::string file = GetValueOrThrow(Image(MakePattern(3)).Encode(ImageFormat::kJpeg));
  file.replace(file.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_THAT(DecodeImage(file), IsInvalid("is 60000x60000"));
  EXPECT_THAT(DecodeImage(EncodeNpy<float>("<f4", "99999999999999999999, 9", {})),
              IsInvalid("is 9x"));
}

TEST(ImageTest, ReadsNpyInEveryMemoryLayout) {
  const auto read = [](const std::string& file) {
    return ReadAllPixels(GetValueOrThrow(DecodeImage(file))).values;
  };
  EXPECT_THAT(read(EncodeNpy<double>("<f8", "2, 3", {1, 4, 2, 5, 3, 6}, "True")),
              ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(read(EncodeNpy<uint8_t>("|u1", "1, 2", {0, 255})), ElementsAre(0, 1));
  EXPECT_THAT(
      read(EncodeNpy<int64_t>("<i8", "3, 1, 5", {1, 1, 1, 1, 7, 2, 2, 2, 2, 8, 3, 3, 3, 3, 9})),
      ElementsAre(1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 7, 8, 9));
  EXPECT_THAT(DecodeImage(EncodeNpy<char>("|O", "1, 1", {0})), IsInvalid("dtype \"|O\""));
  EXPECT_THAT(DecodeImage(EncodeNpy<float>("<f4", "1,", {0})), IsInvalid("has shape (1)"));
}

TEST(ImageTest, ReportsMeanJpegQuantizationStep) {
  const auto get_jpeg_step = [](int quality) {
    return 255 * GetValueOrThrow(DecodeImage(GetValueOrThrow(
                                     Image(MakePattern(3)).Encode(ImageFormat::kJpeg, quality))))
                     .jpeg_step();
  };
  EXPECT_NEAR(get_jpeg_step(50), 57.625, 1e-9);  // The mean of table K.1 in ITU T.81.
  EXPECT_NEAR(get_jpeg_step(100), 1, 1e-9);
  EXPECT_EQ(EncodeAndDecode(Image(MakePattern(3)), ImageFormat::kPng).jpeg_step(), 0);
}

TEST(ImageTest, IgnoresAxesOfSizeOneInAnArray) {
  const std::vector<float> values = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  for (const char* shape : {"1, 3, 3", "3, 3, 1", "1, 1, 3, 3"}) {
    const Pixels pixels =
        ReadAllPixels(GetValueOrThrow(DecodeImage(EncodeNpy("<f4", shape, values))));
    EXPECT_EQ(pixels.height, 3) << shape;
    EXPECT_EQ(pixels.values, values) << shape;
  }
}

TEST(ImageTest, EnlargementKeepsColorsAndAlphaCentered) {
  const at::Tensor impulse = at::zeros({2, 9, 9});
  impulse.slice(1, 4, 5).slice(2, 4, 5).fill_(1);
  for (const int64_t factor : {2, 3, 4}) {
    // The impulse response is Keys' cubic with a = -0.5, centred on the image.
    const at::Tensor d = ((at::arange(9 * factor) + 0.5) / factor - 4.5).abs();
    const at::Tensor cubic =
        at::where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2) * (d < 2);
    const at::Tensor expected = at::outer(cubic, cubic).clamp(0, 1);
    const Image opaque = MakeImage(impulse.slice(0, 0, 1)).ResizeTo(9 * factor, 9 * factor);
    const Image transparent = MakeImage(impulse).ResizeTo(9 * factor, 9 * factor);
    for (const at::Tensor& values : {ReadTensor(opaque), ReadTensor(transparent.ExtractAlpha())}) {
      // libvips quantizes positions to 1/64 pixel, and the cubic's slope is at most 1.4.
      EXPECT_LT((values.clamp(0, 1) - expected).abs().max().item<float>(), 0.03) << factor;
      EXPECT_LT((values - values.flip({1, 2})).abs().max().item<float>(), 0.03) << factor;
    }
  }
}

TEST(ImageTest, FormatsWithoutAlphaCompositeOnWhite) {
  const at::Tensor values = at::zeros({4, 16, 32});
  values[3].slice(1, 16).fill_(1);
  const Image image = EncodeAndDecode(MakeImage(values), ImageFormat::kPng);
  for (const ImageFormat format : {ImageFormat::kJpeg, ImageFormat::kNpy}) {
    const at::Tensor output = ReadTensor(EncodeAndDecode(image, format));
    EXPECT_EQ(output.slice(2, 0, 16).min().item<float>(), 1);
    EXPECT_EQ(output.slice(2, 16).max().item<float>(), 0);
  }
  EXPECT_TRUE(EncodeAndDecode(MakeImage(values), ImageFormat::kNpy).has_alpha());
}

TEST(ImageTest, PngRoundTripPreservesDepthAndAlpha) {
  if (!fs::exists(GetSharedDataDirectory())) GTEST_SKIP() << "no shared data";
  for (const auto& entry : fs::directory_iterator(GetSharedDataDirectory() / "formats/png")) {
    if (entry.path().extension() != ".png") continue;
    const Image image = GetValueOrThrow(DecodeImage(GetValueOrThrow(ReadFile(entry.path()))));
    const Image round_tripped = EncodeAndDecode(
        image.Paste(std::array{Patch{.pixels = ReadAllPixels(image)}}), ImageFormat::kPng);
    for (const Alpha alpha : {Alpha::kIgnored, Alpha::kOnBlack}) {
      EXPECT_TRUE(ReadAllPixels(round_tripped, alpha).values == ReadAllPixels(image, alpha).values)
          << entry.path();
    }
  }
}

TEST(ImageTest, EncodingEndsWhenAStopIsRequested) {
  const Image image = MakeImage(at::randint(0, 256, {3, 300, 300}, at::kByte));
  std::stop_source stop_source;
  stop_source.request_stop();
  for (const ImageFormat format :
       {ImageFormat::kPng, ImageFormat::kJpeg, ImageFormat::kWebp, ImageFormat::kTiff}) {
    EXPECT_THAT(
        Image::EncodePages({&image, 1}, {.format = format, .stop_token = stop_source.get_token()}),
        absl_testing::StatusIs(absl::StatusCode::kCancelled));
  }
}

TEST(ImageTest, AppliesEveryExifOrientationExactlyOnce) {
  if (!fs::exists(GetSharedDataDirectory())) GTEST_SKIP() << "no shared data";
  at::Tensor upright;
  for (const char number : std::string("12345678")) {
    const Image image = GetValueOrThrow(
        DecodeImage(GetValueOrThrow(ReadFile(GetSharedDataDirectory() / "formats/orientation" /
                                             (std::string("Landscape_") + number + ".jpg")))));
    const Pixels round_tripped = ReadAllPixels(EncodeAndDecode(image, ImageFormat::kJpeg));
    const at::Tensor values =
        at::tensor(round_tripped.values).view({round_tripped.height, round_tripped.width, 3});
    if (!upright.defined()) upright = values;
    EXPECT_LT(ComputeRelativeError(values, upright), 0.15) << number;
  }
}

}  // namespace
}  // namespace recon
