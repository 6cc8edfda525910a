#include <libheif/heif.h>
#include <webp/mux.h>

#include <cstring>

#include "common/files.h"
#include "tests/support/images.h"
#include "tests/support/png_chunks.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

using std::string_literals::operator""s;
using testing::HasSubstr;

at::Tensor MakeNoise(int64_t channels, int64_t height, int64_t width) {
  return at::randint(256, {channels, height, width}, at::kByte);
}

bool HasPixels(const Image& image, const at::Tensor& expected) {
  return (ReadTensor(image) * 255).round().equal(expected.to(at::kFloat));
}

TEST(TiffTest, RoundTripsPagesOfDifferentSizes) {
  const std::vector pages = {MakeNoise(3, 9, 12), MakeNoise(1, 300, 7), MakeNoise(3, 5, 5)};
  const std::vector<Image> input = GetValueOrThrow(Image::DecodePages(EncodeTiff(pages)));
  const std::vector<Image> output = GetValueOrThrow(
      Image::DecodePages(GetValueOrThrow(Image::EncodePages(input, {ImageFormat::kTiff}))));
  ASSERT_EQ(output.size(), 3);
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(HasPixels(output[i], pages[i])) << i;
  EXPECT_EQ(Image::MeasureExtent(EncodeTiff(pages)).pixels, 9 * 12 + 300 * 7 + 5 * 5);
  EXPECT_THAT(Image::EncodePages(input, {ImageFormat::kPng}), IsInvalid("has 3 pages"));
}

TEST(TiffTest, SkipsThumbnailInPrecedingOrParentDirectory) {
  const at::Tensor image = MakeNoise(3, 20, 30);
  for (const bool is_child : {false, true}) {
    TiffWriter writer;
    TiffDirectory thumbnail =
        AppendStrip(writer, MakeNoise(3, 4, 6), {{tags::kNewSubfileType, MakeLong(1)}});
    if (is_child) thumbnail[tags::kSubIfds] = MakeLong(0);
    const TiffWriter::Positions positions = writer.AppendPage(thumbnail);
    const TiffDirectory main = AppendStrip(writer, image);
    is_child ? writer.AppendChild(main, positions.at(tags::kSubIfds)) : writer.AppendPage(main);
    const std::vector<Image> pages =
        GetValueOrThrow(Image::DecodePages(std::move(writer).Finish()));
    ASSERT_EQ(pages.size(), 1);
    EXPECT_TRUE(HasPixels(pages[0], image));
  }
}

TEST(TiffTest, ErrorsIdentifyUnsupportedFeature) {
  const auto decode = [](int64_t channels, const TiffDirectory& fields) {
    return DecodeImage(EncodeTiff({MakeNoise(channels, 8, 8)}, fields));
  };
  EXPECT_THAT(decode(4, {{tags::kExtraSamples, MakeShort(0)}}), IsInvalid("extra channel"));
  EXPECT_TRUE(GetValueOrThrow(decode(4, {{tags::kExtraSamples, MakeShort(2)}})).has_alpha());
  EXPECT_THAT(decode(1, {{tags::kBitsPerSample, MakeShort(12)}}), IsInvalid("12-bit samples"));
  EXPECT_THAT(decode(1, {{tags::kCompression, MakeShort(50002)}}), IsInvalid("compression 50002"));
  EXPECT_THAT(decode(1, {{tags::kDngVersion, MakeLong(1)}}), IsInvalid("DNG"));
  EXPECT_THAT(decode(1, {{tags::kImageDescription, TiffField::FromText("ImageJ=1.5\nimages=7\n")}}),
              IsInvalid("7 frames"));
  EXPECT_THAT(decode(1, {{tags::kImageDescription, TiffField::FromText(R"({"truncated": true})")}}),
              IsInvalid("several frames"));
}

TEST(TiffTest, ReadsAStripOfOverFiftyMebibytes) {
  constexpr uint16_t kPackBits = 32773;
  // Each run of 128 literal bytes has the prefix 127. libtiff splits only uncompressed strips.
  const std::string file = EncodeTiff({at::full({1, 3600, 129 * 128}, 127, at::kByte)},
                                      {{tags::kImageWidth, MakeLong(128 * 64)},
                                       {tags::kBitsPerSample, MakeShort(16)},
                                       {tags::kCompression, MakeShort(kPackBits)}});
  EXPECT_FLOAT_EQ(GetValueOrThrow(DecodeImage(file)).Read({3599, 8191, 1, 1}).values[0],
                  127 / 255.0F);
}

TEST(JpegTest, RejectsTruncatedScanFollowedByEndMarker) {
  const std::string file =
      GetValueOrThrow(MakeImage(MakeNoise(3, 64, 64)).Encode(ImageFormat::kJpeg));
  for (const size_t size : {file.size() / 2, file.size() - 30}) {
    EXPECT_THAT(DecodeImage(file.substr(0, size) + "\xFF\xD9"), IsInvalid("truncated"));
  }
}

TEST(JpegTest, AcceptsExtraBytesAndAMissingEndMarker) {
  const std::string file =
      GetValueOrThrow(MakeImage(MakeNoise(3, 64, 64)).Encode(ImageFormat::kJpeg));
  const at::Tensor expected = ReadTensor(GetValueOrThrow(DecodeImage(file)));
  for (const std::string& variant :
       {std::string(file).insert(file.find("\xFF\xDB"), "junk"),
        std::string(file).insert(file.size() - 2, "junk"), file.substr(0, file.size() - 2)}) {
    EXPECT_TRUE(ReadTensor(GetValueOrThrow(DecodeImage(variant))).equal(expected));
  }
}

TEST(AnimationTest, IsRejectedWithFrameCount) {
  const Image image = MakeImage(MakeNoise(3, 8, 8));
  const std::string png = PrependPngChunks(GetValueOrThrow(image.Encode(ImageFormat::kPng)),
                                           EncodePngChunk("acTL", "\0\0\0\3\0\0\0\0"s));

  const std::string still = GetValueOrThrow(image.Encode(ImageFormat::kWebp));
  const WebPMuxFrameInfo frame{
      .bitstream = {reinterpret_cast<const uint8_t*>(still.data()), still.size()},
      .duration = 100,
      .id = WEBP_CHUNK_ANMF};
  const WebPMuxAnimParams parameters{};
  WebPMux* mux = WebPMuxNew();
  for (int i = 0; i < 3; ++i) WebPMuxPushFrame(mux, &frame, 1);
  WebPMuxSetAnimationParams(mux, &parameters);
  WebPData data{};
  WebPMuxAssemble(mux, &data);
  const std::string webp(reinterpret_cast<const char*>(data.bytes), data.size);
  WebPDataClear(&data);
  WebPMuxDelete(mux);

  std::string boxes = EncodeBigEndian(3, 12);
  for (const char* type : {"stsz", "stbl", "minf", "mdia", "trak", "moov"}) {
    boxes = absl::StrCat(EncodeBigEndian(8 + boxes.size(), 4), type, boxes);
  }
  const std::string avif = "\0\0\0\x0C"s + "ftypavis" + boxes;

  TiffWriter writer;
  const std::string entry = EncodeLittleEndian(0x020002, 16);  // One view of a stereo photo.
  writer.AppendPage({{tags::kMultiPictureEntries, {.bytes = entry + entry + entry}}});
  const std::string mpo = AddJpegSegment(GetValueOrThrow(image.Encode(ImageFormat::kJpeg)), 0xE2,
                                         "MPF\0"s + std::move(writer).Finish());

  for (const std::string& file : {png, webp, avif, mpo}) {
    EXPECT_THAT(DecodeImage(file), IsInvalid("of 3 frames")) << file.substr(0, 12);
  }
}

// `values` is int16 [3, H, W], in Display P3. The file specifies a 90-degree clockwise rotation.
std::string EncodeTenBitAvif(const at::Tensor& values) {
  const auto height = static_cast<int>(values.size(1));
  const auto width = static_cast<int>(values.size(2));
  heif_image* image = nullptr;
  heif_image_create(width, height, heif_colorspace_RGB, heif_chroma_interleaved_RRGGBB_LE, &image);
  heif_image_add_plane(image, heif_channel_interleaved, width, height, 10);
  int stride = 0;
  uint8_t* row = heif_image_get_plane(image, heif_channel_interleaved, &stride);
  for (int y = 0; y < height; ++y, row += stride) {
    std::memcpy(row, GetInterleavedBytes(values.slice(1, y, y + 1)).data(), size_t{6} * width);
  }
  heif_context* context = heif_context_alloc();
  heif_encoder* encoder = nullptr;
  heif_context_get_encoder_for_format(context, heif_compression_AV1, &encoder);
  heif_encoder_set_lossy_quality(encoder, 100);
  heif_encoding_options* options = heif_encoding_options_alloc();
  options->image_orientation = heif_orientation_rotate_90_cw;
  options->output_nclx_profile = heif_nclx_color_profile_alloc();
  options->output_nclx_profile->color_primaries = heif_color_primaries_SMPTE_EG_432_1;
  heif_image_handle* handle = nullptr;
  heif_context_encode_image(context, image, encoder, options, &handle);
  TiffWriter writer;
  writer.AppendPage(
      {{tags::kOrientation, MakeShort(6)}, {tags::kArtist, TiffField::FromText("artist")}});
  const std::string exif = std::move(writer).Finish();
  heif_context_add_exif_metadata(context, handle, exif.data(), static_cast<int>(exif.size()));
  const TempDirectory directory;
  heif_context_write_to_file(context, (directory / "a.avif").c_str());
  heif_image_handle_release(handle);
  heif_nclx_color_profile_free(options->output_nclx_profile);
  heif_encoding_options_free(options);
  heif_encoder_release(encoder);
  heif_context_free(context);
  heif_image_release(image);
  return GetValueOrThrow(ReadFile(directory / "a.avif"));
}

TEST(HeifTest, TenBitAvifKeepsItsDepthRotationColorSpaceAndAuthor) {
  const at::Tensor values = at::arange(16 * 32).view({1, 16, 32}).expand({3, -1, -1}).mul(2);
  const std::string file = EncodeTenBitAvif(values.to(at::kShort));
  const std::string png =
      GetValueOrThrow(GetValueOrThrow(DecodeImage(file)).Encode(ImageFormat::kPng));
  const at::Tensor error =
      ReadTensor(GetValueOrThrow(DecodeImage(png))) * 1024 - values.rot90(-1, {1, 2});
  EXPECT_LT(error.abs().max().item<float>(), 1.5);
  EXPECT_THAT(png, AllOf(HasSubstr("cICP\x0C\x0D\0\1"s), HasSubstr("artist")));
  EXPECT_THAT(DecodeImage(file.substr(0, file.size() * 3 / 4)), IsInvalid("truncated"));
}

TEST(HeifTest, EightAndTenBitHeicMatchAvif) {
  if (!std::filesystem::exists(GetSharedDataDirectory())) GTEST_SKIP() << "no shared data";
  const auto read = [](const char* name) {
    return ReadTensor(GetValueOrThrow(
        DecodeImage(GetValueOrThrow(ReadFile(GetSharedDataDirectory() / "formats/phone" / name)))));
  };
  for (const char* name : {"cat.heic", "cat_10bit.heic"}) {
    EXPECT_LT(ComputeRelativeError(read(name), read("cat.avif")), 0.05) << name;
  }
}

}  // namespace
}  // namespace recon
