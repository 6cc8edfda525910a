// The tests search the output's bytes, so that they do not depend on the product's own readers.
#include <lcms2.h>

#include "absl/strings/escaping.h"
#include "tests/support/images.h"
#include "tests/support/png_chunks.h"
#include "tests/support/testing.h"

namespace recon {
namespace {

using std::string_literals::operator""s;
using testing::HasSubstr;
using testing::Not;
using enum ImageFormat;
using Type = TiffField::Type;

constexpr std::array kFormats = {kPng, kJpeg, kWebp, kTiff};
constexpr uint8_t kApp1 = 0xE1;
constexpr uint8_t kApp13 = 0xED;

at::Tensor MakeGradient() { return at::arange(3 * 16 * 24).view({3, 16, 24}).div(5).to(at::kByte); }
std::string EncodeGradient(ImageFormat format) {
  return GetValueOrThrow(MakeImage(MakeGradient()).Encode(format));
}

std::string Convert(const std::string& file, const EncodeOptions& options) {
  return GetValueOrThrow(Image::EncodePages(GetValueOrThrow(Image::DecodePages(file)), options));
}

std::string MakeXmp(const std::string& attributes, const std::string& elements = "") {
  return R"(<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF
      xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
      xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xap="http://ns.adobe.com/xap/1.0/"
      xmlns:img="http://ns.adobe.com/xap/1.0/g/img/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
      xmlns:GImage="http://ns.google.com/photos/1.0/image/" )" +
         attributes + ">" + elements + "</rdf:Description></rdf:RDF></x:xmpmeta>";
}

std::string AddXmp(const std::string& jpeg, const std::string& xmp) {
  return AddJpegSegment(jpeg, kApp1, "http://ns.adobe.com/xap/1.0/\0"s + xmp);
}

std::string MakeIptc(uint8_t number, const std::string& value) {
  return "\x1C\x02" + EncodeBigEndian(number, 1) + EncodeBigEndian(value.size(), 2) + value;
}

std::string MakeResource(uint16_t id, const std::string& data) {
  return "8BIM" + EncodeBigEndian(id, 2) + "\0\0"s + EncodeBigEndian(data.size(), 4) + data +
         std::string(data.size() % 2, '\0');
}

// Returns a JPEG, a PNG and a TIFF file with authorship metadata, and with "SECRET" in every field
// that can contain a copy of the pixels.
std::vector<std::string> MakeFilesWithThumbnails() {
  const std::string thumbnail = "\xFF\xD8\xFF\xE0 SECRET " + std::string(100, 'x');
  const std::string xmp = MakeXmp(R"(GImage:Data="SECRET" xap:Rating="4")", R"(
      <dc:creator><rdf:Seq><rdf:li>XMP creator</rdf:li></rdf:Seq></dc:creator>
      <dc:source><img:image>SECRET</img:image></dc:source><!-- SECRET -->
      <xap:Thumbnails><rdf:Alt><rdf:li img:image="SECRET"/></rdf:Alt></xap:Thumbnails>)");
  const std::string resources =
      MakeResource(0x040C, thumbnail) +
      MakeResource(0x0404, MakeIptc(116, "IPTC copyright") + MakeIptc(202, thumbnail));
  const auto append_tags = [&](TiffWriter& writer, TiffDirectory fields) {
    constexpr uint16_t kMakerNote = 37500;
    constexpr uint16_t kUserComment = 37510;
    constexpr uint16_t kPrivateTag = 65000;
    fields[tags::kArtist] = TiffField::FromText("EXIF artist");
    fields[kPrivateTag] = TiffField::FromText("SECRET");
    fields[tags::kExifDirectory] = MakeLong(0);
    writer.AppendChild({{tags::kDateTimeOriginal, TiffField::FromText("2020:01:02 03:04:05")},
                        {kMakerNote, {Type::kUndefined, "SECRET"}},
                        {kUserComment, {Type::kUndefined, thumbnail}}},
                       writer.AppendPage(fields).at(tags::kExifDirectory));
  };

  TiffWriter exif_writer;
  append_tags(exif_writer, {});
  exif_writer.AppendPage(
      {{513, MakeLong(exif_writer.AppendData(thumbnail))}, {514, MakeLong(thumbnail.size())}});
  const std::string exif = std::move(exif_writer).Finish();

  std::string jpeg = AddXmp(EncodeGradient(kJpeg) + thumbnail, xmp);
  jpeg = AddJpegSegment(jpeg, kApp13, "Photoshop 3.0\0"s + resources);
  jpeg = AddJpegSegment(jpeg, 0xE0, "JFXX\0\x10"s + thumbnail);
  jpeg = AddJpegSegment(jpeg, kApp1, "Exif\0\0"s + exif);

  const std::string png = AppendPngChunks(
      EncodeGradient(kPng),
      EncodePngChunk("eXIf", exif) + EncodePngChunk("iTXt", "XML:com.adobe.xmp\0\0\0\0\0"s + xmp) +
          EncodePngChunk("tEXt", "Thumb::Data\0SECRET"s) + EncodePngChunk("prVw", thumbnail) +
          EncodePngChunk(
              "tEXt", "Raw profile type 8bim\0\n8bim\n 1\n"s + absl::BytesToHexString(resources)));

  TiffWriter tiff_writer;
  append_tags(tiff_writer, AppendStrip(tiff_writer, MakeGradient(),
                                       {{tags::kXmp, {Type::kByte, xmp}},
                                        {tags::kPhotoshop, {Type::kByte, resources}}}));
  return {jpeg, png, std::move(tiff_writer).Finish()};
}

auto HasAuthorship() {
  return AllOf(HasSubstr("EXIF artist"), HasSubstr("2020:01:02 03:04:05"), HasSubstr("XMP creator"),
               HasSubstr("Rating>4<"), HasSubstr("IPTC copyright"));
}

TEST(MetadataTest, DropsThumbnailsAndKeepsAuthorshipAcrossAllFormats) {
  for (const std::string& input : MakeFilesWithThumbnails()) {
    for (const ImageFormat format : kFormats) {
      SCOPED_TRACE(absl::StrCat(input.substr(1, 3), " to format ", format));
      const std::string output = Convert(input, {format});
      EXPECT_THAT(output, Not(HasSubstr("SECRET")));
      EXPECT_THAT(output, Not(HasSubstr(absl::BytesToHexString("SECRET"))));
      EXPECT_THAT(output, HasAuthorship());
      EXPECT_THAT(Convert(output, {kJpeg}), HasAuthorship());
    }
  }
}

TEST(MetadataTest, CopiedJpegHasTheSamePixelsAndNoThumbnail) {
  const std::string input = MakeFilesWithThumbnails()[0];
  const std::string output = CopyJpeg(input, {kJpeg}).value_or("");
  EXPECT_THAT(output, AllOf(Not(HasSubstr("SECRET")), HasAuthorship()));
  EXPECT_TRUE(ReadTensor(GetValueOrThrow(DecodeImage(output)))
                  .equal(ReadTensor(GetValueOrThrow(DecodeImage(input)))));
  EXPECT_EQ(CopyJpeg(input, {kJpeg, 50}), std::nullopt);
}

TEST(MetadataTest, StrippedOutputEqualsOutputWithoutMetadata) {
  const std::string input = MakeFilesWithThumbnails()[1];
  for (const ImageFormat format : kFormats) {
    EXPECT_EQ(Convert(input, {.format = format, .strip_metadata = true}), EncodeGradient(format));
  }
}

TEST(MetadataTest, PngAuthorAndDateAreCopiedToEveryFormat) {
  const std::string input =
      AppendPngChunks(EncodeGradient(kPng),
                      EncodePngChunk("tEXt", "Author\0Zo\xEB"s) +
                          EncodePngChunk("tEXt", "Creation Time\0Thu, 02 Jan 2020 03:04:05 GMT"s));
  for (const ImageFormat format : kFormats) {
    EXPECT_THAT(Convert(input, {format}), AllOf(HasSubstr("Zoë"), HasSubstr("03:04:05")));
  }
}

TEST(MetadataTest, OversizedFieldDoesNotDisplaceOthersInAJpeg) {
  const std::string long_text(70'000, 'a');
  const std::string xmp = MakeXmp(R"(xap:Label="short" dc:source=")" + long_text + "\"");
  const std::string output = Convert(
      EncodeTiff({MakeGradient()}, {{tags::kImageDescription, TiffField::FromText(long_text)},
                                    {tags::kArtist, TiffField::FromText("artist")},
                                    {tags::kXmp, {Type::kByte, xmp}}}),
      {kJpeg});
  EXPECT_THAT(Convert(output, {kPng}), AllOf(HasSubstr("artist"), HasSubstr("short")));
}

TEST(MetadataTest, OrientationFromExifOrXmpIsAppliedOnce) {
  TiffWriter writer;
  writer.AppendPage({{tags::kOrientation, MakeShort(6)}});
  const std::string exif = std::move(writer).Finish();
  const std::string xmp = MakeXmp(R"(tiff:Orientation="6" tiff:Make="camera")");
  const std::string jpeg = EncodeGradient(kJpeg);
  const at::Tensor expected = MakeGradient().rot90(-1, {1, 2}) / 255.0;
  for (const std::string& input :
       {AddXmp(jpeg, xmp), AddJpegSegment(AddXmp(jpeg, xmp), kApp1, "Exif\0\0"s + exif),
        AppendPngChunks(EncodeGradient(kPng), EncodePngChunk("eXIf", exif)),
        EncodeTiff({MakeGradient()}, {{tags::kOrientation, MakeShort(6)}})}) {
    for (const std::string& output :
         {Convert(input, {kWebp}), CopyJpeg(input, {kJpeg}).value_or(Convert(input, {kJpeg}))}) {
      EXPECT_THAT(output, Not(HasSubstr("Orientation")));
      EXPECT_LT(ComputeRelativeError(ReadTensor(GetValueOrThrow(DecodeImage(output))), expected),
                0.02);
    }
  }
}

TEST(MetadataTest, ResolutionKeepsItsUnitAndScalesWithTheImage) {
  for (const uint64_t unit : {1, 2, 3}) {
    const Image image = GetValueOrThrow(DecodeImage(
        EncodeTiff({MakeGradient()}, {{tags::kXResolution, TiffField::FromRational(4)},
                                      {tags::kYResolution, TiffField::FromRational(2.5)},
                                      {tags::kResolutionUnit, MakeShort(unit)}})));
    const std::string output = GetValueOrThrow(image.ResizeTo(32, 48).Encode(kTiff));
    const auto encode_entry = [](uint16_t tag, uint64_t value) {
      return EncodeLittleEndian(tag, 2) + "\3\0\1\0\0\0"s + EncodeLittleEndian(value, 4);
    };
    EXPECT_THAT(output, HasSubstr(encode_entry(tags::kResolutionUnit, unit)));
    EXPECT_THAT(output, HasSubstr("\x08\0\0\0\1\0\0\0\5\0\0\0\1\0\0\0"s));  // 8 / 1 and 5 / 1.
  }
}

TEST(MetadataTest, PngResolutionBecomesJfifDensity) {
  const std::string chunk =
      EncodePngChunk("pHYs", EncodeBigEndian(11811, 4) + EncodeBigEndian(11811, 4) + "\1");
  const std::string input = PrependPngChunks(EncodeGradient(kPng), chunk);
  EXPECT_THAT(Convert(input, {kPng}), HasSubstr(chunk));
  EXPECT_THAT(Convert(input, {kJpeg}), HasSubstr("JFIF\0\1\1\1\x01\x2C\x01\x2C"s));  // 300 dpi.
}

TEST(MetadataTest, ShapeDescriptionIsDroppedWhenTheShapeChanges) {
  const std::string description = R"({"shape": [16, 24, 3]})";
  const Image image = GetValueOrThrow(DecodeImage(
      EncodeTiff({MakeGradient()}, {{tags::kImageDescription, TiffField::FromText(description)}})));
  EXPECT_THAT(GetValueOrThrow(image.Encode(kTiff)), HasSubstr(description));
  EXPECT_THAT(GetValueOrThrow(image.ResizeTo(32, 48).Encode(kTiff)), Not(HasSubstr("shape")));
}

TEST(MetadataTest, PngColorChunksAreKeptEvenWhenStripping) {
  std::string primaries;
  for (const int value : {31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000}) {
    primaries += EncodeBigEndian(value, 4);
  }
  for (const std::string& chunk :
       {EncodePngChunk("gAMA", EncodeBigEndian(100'000, 4)), EncodePngChunk("cHRM", primaries),
        EncodePngChunk("cICP", "\x09\x10\0\1"s), EncodePngChunk("sRGB", "\0"s)}) {
    EXPECT_THAT(Convert(PrependPngChunks(EncodeGradient(kPng), chunk), {.strip_metadata = true}),
                HasSubstr(chunk));
  }
}

TEST(MetadataTest, LinearGammaBecomesAnEquivalentProfileInOtherFormats) {
  const std::string input =
      PrependPngChunks(EncodeGradient(kPng), EncodePngChunk("gAMA", EncodeBigEndian(100'000, 4)));
  for (const ImageFormat format : {kJpeg, kWebp, kTiff}) {
    const std::string output = Convert(input, {format});
    const size_t start = output.find("acsp") - 36;  // The signature's position in a profile.
    cmsHPROFILE profile = cmsOpenProfileFromMem(&output.at(start), ReadBigEndian(output, start, 4));
    cmsHPROFILE srgb = cmsCreate_sRGBProfile();
    cmsHTRANSFORM transform = cmsCreateTransform(profile, TYPE_RGB_8, srgb, TYPE_RGB_8, 0, 0);
    std::array<uint8_t, 3> pixel = {55, 55, 55};
    cmsDoTransform(transform, pixel.data(), pixel.data(), 1);
    EXPECT_THAT(pixel, testing::Each(128));
    cmsDeleteTransform(transform);
    cmsCloseProfile(srgb);
    cmsCloseProfile(profile);
  }
}

}  // namespace
}  // namespace recon
