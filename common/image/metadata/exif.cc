#include "common/image/metadata/exif.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/image/metadata/tiff_tags.h"

namespace recon {
namespace {

using Type = TiffField::Type;
using TagRange = std::pair<uint16_t, uint16_t>;  // Inclusive.

// For the main and the EXIF directory alike, since TIFF/EP stores EXIF's tags in the main one.
constexpr auto kAllowedTags = std::to_array<TagRange>({
    {269, 272},      // DocumentName, ImageDescription, Make, Model
    {282, 283},      // XResolution, YResolution
    {285, 285},      // PageName
    {296, 297},      // ResolutionUnit, PageNumber
    {305, 306},      // Software, DateTime
    {315, 316},      // Artist, HostComputer
    {318, 319},      // WhitePoint, PrimaryChromaticities
    {18246, 18246},  // Rating
    {18249, 18249},  // RatingPercent
    {33432, 33432},  // Copyright
    {33434, 33434},  // ExposureTime
    {33437, 33437},  // FNumber
    {34850, 34850},  // ExposureProgram
    {34855, 34855},  // PhotographicSensitivity
    {34864, 34869},  // SensitivityType to ISOSpeedLatitudezzz
    {36864, 36864},  // ExifVersion
    {36867, 36868},  // DateTimeOriginal, DateTimeDigitized
    {36880, 36882},  // OffsetTime to OffsetTimeDigitized
    {37377, 37386},  // ShutterSpeedValue to FocalLength
    {37510, 37510},  // UserComment
    {37520, 37522},  // SubSecTime to SubSecTimeDigitized
    {37888, 37893},  // Temperature to CameraElevationAngle
    {40091, 40095},  // Windows' title, comment, author, keywords and subject
    {40960, 40963},  // FlashpixVersion, ColorSpace, PixelXDimension, PixelYDimension
    {41486, 41488},  // FocalPlaneXResolution to FocalPlaneResolutionUnit
    {41493, 41495},  // ExposureIndex, SensingMethod
    {41728, 41729},  // FileSource, SceneType
    {41985, 41994},  // CustomRendered to Sharpness
    {41996, 41996},  // SubjectDistanceRange
    {42032, 42044},  // CameraOwnerName to MetadataEditingSoftware
    {42240, 42240},  // Gamma
});
constexpr auto kAllowedGpsTags = std::to_array<TagRange>({{0, 31}});
constexpr auto kAllowedInteropTags = std::to_array<TagRange>({{1, 2}});

TiffDirectory FilterFields(TiffDirectory directory, std::span<const TagRange> allowlist) {
  std::erase_if(directory, [&](const auto& entry) {
    const auto& [tag, field] = entry;
    const auto contains_tag = [&](TagRange range) {
      return range.first <= tag && tag <= range.second;
    };
    // Some cameras store a JPEG preview in UserComment.
    const bool holds_jpeg = field.count() > 64 && absl::StrContains(field.bytes, "\xFF\xD8\xFF");
    return std::ranges::none_of(allowlist, contains_tag) || field.type > Type::kDouble ||
           holds_jpeg;
  });
  return directory;
}

// Returns false if no field is left.
bool RemoveLargestField(ExifDirectories& directories) {
  TiffDirectory* owner = nullptr;
  TiffDirectory::iterator largest;
  for (TiffDirectory* directory :
       {&directories.main, &directories.exif, &directories.gps, &directories.interop}) {
    for (auto field = directory->begin(); field != directory->end(); ++field) {
      if (owner != nullptr && field->second.bytes.size() <= largest->second.bytes.size()) continue;
      owner = directory;
      largest = field;
    }
  }
  if (owner != nullptr) owner->erase(largest);
  return owner != nullptr;
}

}  // namespace

void ReadTags(TiffReader& reader, const TiffDirectory& directory, Metadata& metadata) {
  const TiffDirectory exif = reader.ReadChild(directory, tags::kExifDirectory);
  metadata.tags = {
      .main = FilterFields(directory, kAllowedTags),
      .exif = FilterFields(exif, kAllowedTags),
      .gps = FilterFields(reader.ReadChild(directory, tags::kGpsDirectory), kAllowedGpsTags),
      .interop =
          FilterFields(reader.ReadChild(exif, tags::kInteropDirectory), kAllowedInteropTags)};
  const uint64_t orientation = GetInteger(directory, tags::kOrientation, 0);
  if (orientation >= 1 && orientation <= 8) metadata.orientation = orientation;
}

void ReadExif(std::string_view block, Metadata& metadata) {
  TiffReader reader(absl::StripPrefix(block, kExifPrefix));
  if (const auto entry = reader.ReadDirectory(reader.first_offset())) {
    ReadTags(reader, entry->fields, metadata);
  }
}

void WriteTags(TiffWriter& writer, TiffDirectory directory, const Metadata& metadata,
               const Rect& bounds) {
  auto [main, exif, gps, interop] = metadata.tags;
  directory.merge(main);
  directory[tags::kOrientation] =
      TiffField::FromInteger(Type::kShort, metadata.orientation.value_or(1));
  if (exif.contains(tags::kPixelXDimension) || exif.contains(tags::kPixelYDimension)) {
    exif[tags::kPixelXDimension] = TiffField::FromInteger(Type::kLong, bounds.width);
    exif[tags::kPixelYDimension] = TiffField::FromInteger(Type::kLong, bounds.height);
  }
  const TiffField pointer = TiffField::FromInteger(Type::kLong, 0);
  if (!interop.empty()) exif[tags::kInteropDirectory] = pointer;
  if (!exif.empty()) directory[tags::kExifDirectory] = pointer;
  if (!gps.empty()) directory[tags::kGpsDirectory] = pointer;

  const TiffWriter::Positions positions = writer.AppendPage(directory);
  if (!exif.empty()) {
    const auto exif_positions = writer.AppendChild(exif, positions.at(tags::kExifDirectory));
    if (!interop.empty()) writer.AppendChild(interop, exif_positions.at(tags::kInteropDirectory));
  }
  if (!gps.empty()) writer.AppendChild(gps, positions.at(tags::kGpsDirectory));
}

std::string EncodeExif(Metadata metadata, const Rect& bounds, size_t max_size) {
  const ExifDirectories& directories = metadata.tags;
  if (directories.main.empty() && directories.exif.empty() && directories.gps.empty() &&
      metadata.orientation.value_or(1) == 1) {
    return "";
  }
  while (true) {
    TiffWriter writer;
    WriteTags(writer, {}, metadata, bounds);
    std::string block = std::move(writer).Finish();
    if (block.size() <= max_size || !RemoveLargestField(metadata.tags)) return block;
  }
}

}  // namespace recon
