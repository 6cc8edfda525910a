#include "common/image/formats/jpeg_segments.h"

#include <algorithm>
#include <cmath>
#include <generator>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/image/bytes.h"
#include "common/image/metadata/exif.h"
#include "common/image/metadata/iptc.h"
#include "common/image/metadata/tiff_tags.h"
#include "common/image/metadata/xmp.h"

namespace recon {
namespace {

using std::string_view_literals::operator""sv;

constexpr uint8_t kFirstFrameMarker = 0xC0;
constexpr uint8_t kLastFrameMarker = 0xCF;
constexpr uint8_t kHuffmanTables = 0xC4;
constexpr uint8_t kArithmeticTables = 0xCC;
constexpr uint8_t kFirstRestart = 0xD0;
constexpr uint8_t kStartOfImage = 0xD8;
constexpr uint8_t kEndOfImage = 0xD9;
constexpr uint8_t kStartOfScan = 0xDA;
constexpr uint8_t kApp0 = 0xE0;
constexpr size_t kMaxSegmentData = UINT16_MAX - 2;
constexpr size_t kMaxCommentCount = 100;

// A kind of application segment: its marker, and what its data starts with.
struct SegmentKind {
  uint8_t marker;
  std::string_view prefix;
};

constexpr SegmentKind kJfif{kApp0, "JFIF\0"sv};
constexpr SegmentKind kExif{kApp0 + 1, kExifPrefix};
constexpr SegmentKind kXmp{kApp0 + 1, "http://ns.adobe.com/xap/1.0/\0"sv};
constexpr SegmentKind kIcc{kApp0 + 2, "ICC_PROFILE\0"sv};
constexpr SegmentKind kMultiPicture{kApp0 + 2, "MPF\0"sv};
constexpr SegmentKind kPhotoshop{kApp0 + 13, "Photoshop 3.0\0"sv};
constexpr SegmentKind kAdobe{kApp0 + 14, "Adobe"};
constexpr SegmentKind kComment{0xFE, ""};

struct Segment {
  bool Is(const SegmentKind& kind) const {
    return marker == kind.marker && data.starts_with(kind.prefix);
  }
  std::string_view GetPayload(const SegmentKind& kind) const {
    return data.substr(kind.prefix.size());
  }

  uint8_t marker;
  std::string_view data;
  std::string_view bytes;  // With the marker, and for a scan with its entropy-coded data.
};

// Returns the position of the next marker that has data or ends the image, or the file's size.
size_t FindMarker(std::string_view file, size_t position) {
  for (; (position = file.find('\xFF', position)) < file.size() - 1; ++position) {
    const auto code = static_cast<uint8_t>(file[position + 1]);
    const bool has_no_data = code >= kFirstRestart && code <= kStartOfImage;
    if (code > 1 && code != 0xFF && !has_no_data) return position;
  }
  return file.size();
}

enum class ParseExtent : std::uint8_t { kHeader, kWholeImage };

std::generator<Segment> ParseSegments(std::string_view file, ParseExtent extent) {
  for (size_t start = FindMarker(file, 0); start < file.size();) {
    const auto marker = static_cast<uint8_t>(file[start + 1]);
    if (marker == kEndOfImage || (marker == kStartOfScan && extent == ParseExtent::kHeader)) break;
    const size_t size = std::max<size_t>(ReadBigEndian(file, start + 2, 2), 2);
    const size_t next = FindMarker(file, start + 2 + size);
    co_yield {marker, SliceBytes(file, start + 4, size - 2),
              file.substr(start, marker == kStartOfScan ? next - start : 2 + size)};
    start = next;
  }
}

// Returns the start of the frame header: height, width, the component count and the first id.
std::string_view ReadShape(std::string_view file) {
  if (file.empty()) return {};
  for (const auto& [marker, data, bytes] : ParseSegments(file, ParseExtent::kHeader)) {
    if (marker >= kFirstFrameMarker && marker <= kLastFrameMarker && marker != kHuffmanTables &&
        marker != kArithmeticTables) {
      return SliceBytes(data, 1, 6);
    }
  }
  return {};
}

// Empty for an empty `payload`.
std::string EncodeSegment(const SegmentKind& kind, std::string_view payload) {
  if (payload.empty()) return "";
  return absl::StrCat("\xFF", EncodeBigEndian(kind.marker, 1),
                      EncodeBigEndian(2 + kind.prefix.size() + payload.size(), 2), kind.prefix,
                      payload);
}

// A JFIF unit code is the TIFF unit code minus 1.
std::optional<Resolution> ParseJfif(std::string_view payload) {
  const uint64_t unit = ReadBigEndian(payload, 2, 1);
  const auto x = static_cast<double>(ReadBigEndian(payload, 3, 2));
  const auto y = static_cast<double>(ReadBigEndian(payload, 5, 2));
  if (unit > 2 || x == 0 || y == 0 || (unit == 0 && x == y)) return std::nullopt;
  return Resolution{x, y, static_cast<Resolution::Unit>(unit + 1)};
}

std::string EncodeJfif(Resolution resolution) {
  // The density is an integer, so pixels per inch have the smaller rounding error.
  if (resolution.unit == Resolution::Unit::kCentimeter && std::remainder(resolution.x, 1) != 0) {
    resolution = {2.54 * resolution.x, 2.54 * resolution.y, Resolution::Unit::kInch};
  }
  const auto encode = [](double value) {
    return EncodeBigEndian(std::lround(std::clamp<double>(value, 1, UINT16_MAX)), 2);
  };
  const std::string_view version = "\1\1";
  const std::string_view no_thumbnail = "\0\0"sv;
  return absl::StrCat(version, EncodeBigEndian(std::to_underlying(resolution.unit) - 1, 1),
                      encode(resolution.x), encode(resolution.y), no_thumbnail);
}

}  // namespace

Metadata ReadJpegMetadata(std::string_view file) {
  Metadata metadata;
  std::string_view exif;
  std::string_view xmp;
  std::string resources;
  std::map<uint64_t, std::string_view> icc_parts;
  for (const Segment& segment : ParseSegments(file, ParseExtent::kHeader)) {
    if (segment.Is(kJfif)) metadata.header_resolution = ParseJfif(segment.GetPayload(kJfif));
    if (segment.Is(kExif) && exif.empty()) exif = segment.data;
    if (segment.Is(kXmp) && xmp.empty()) xmp = segment.GetPayload(kXmp);
    if (segment.Is(kPhotoshop)) resources += segment.GetPayload(kPhotoshop);
    if (segment.Is(kIcc)) {
      const std::string_view part = segment.GetPayload(kIcc);  // Index, count and data.
      icc_parts[ReadBigEndian(part, 0, 1)] = SliceBytes(part, 2);
    }
    const std::string_view text = absl::StripSuffix(segment.data, "\0"sv);
    if (segment.Is(kComment) && !text.contains('\0') &&
        metadata.jpeg_comments.size() < kMaxCommentCount) {
      metadata.jpeg_comments.emplace_back(text);
    }
  }
  ReadExif(exif, metadata);
  ReadXmp(xmp, metadata);
  metadata.iptc = FilterIptc(resources);
  for (const auto& [index, part] : icc_parts) metadata.color_space.icc_profile += part;
  return metadata;
}

uint64_t CountJpegFrames(std::string_view file) {
  constexpr size_t kEntrySize = 16;
  constexpr size_t kMaxEntryCount = 1000;
  constexpr uint64_t kUndefinedClass = 0;
  constexpr uint64_t kMultiFrameClass = 2;
  for (const Segment& segment : ParseSegments(file, ParseExtent::kHeader)) {
    if (!segment.Is(kMultiPicture)) continue;
    const std::string_view block = segment.GetPayload(kMultiPicture);
    TiffReader reader(block);
    TiffDirectory fields =
        reader.ReadDirectory(reader.first_offset()).value_or(TiffReader::Entry{}).fields;
    const std::string& entries = fields[tags::kMultiPictureEntries].bytes;
    const auto read_integer = block.starts_with("MM") ? ReadBigEndian : ReadLittleEndian;
    const std::string_view shape = ReadShape(file);
    uint64_t count = 1;
    for (size_t i = 1; i < std::min(entries.size() / kEntrySize, kMaxEntryCount); ++i) {
      const uint64_t type_class = read_integer(entries, kEntrySize * i, 4) >> 16 & 0xFF;
      // Offsets count from the block's start.
      const std::string_view header = SliceBytes(
          file, block.data() - file.data() + read_integer(entries, kEntrySize * i + 8, 4),
          2 * kMaxSegmentData);
      // Frames written by Pillow have an undefined class. So do gain and depth maps, but those have
      // XMP or ISO metadata.
      const bool is_described = header.contains(kXmp.prefix) || header.contains("urn:iso:std");
      if (type_class == kMultiFrameClass ||
          (type_class == kUndefinedClass && !is_described && ReadShape(header) == shape)) {
        ++count;
      }
    }
    return count;
  }
  return 1;
}

std::string ReplaceJpegMetadata(std::string_view file, const Metadata& metadata) {
  constexpr size_t kAdobeSize = 7;
  const std::string_view shape = ReadShape(file);
  const Rect bounds{0, 0, static_cast<int64_t>(ReadBigEndian(shape, 0, 2)),
                    static_cast<int64_t>(ReadBigEndian(shape, 2, 2))};
  // JFIF implies grey or YCbCr, whose first component has the id 1.
  const bool is_jfif_compatible =
      ReadBigEndian(shape, 4, 1) != 4 && ReadBigEndian(shape, 5, 1) == 1;
  bool has_jfif = false;
  bool has_adobe = false;
  std::string body;
  body.reserve(file.size());
  for (const Segment& segment : ParseSegments(file, ParseExtent::kWholeImage)) {
    has_jfif |= segment.Is(kJfif);
    if (segment.marker < kApp0 || segment.Is(kIcc)) body += segment.bytes;
    // The Adobe segment specifies the colour transform.
    if (segment.Is(kAdobe)) {
      has_adobe = true;
      body += EncodeSegment(kAdobe, segment.GetPayload(kAdobe).substr(0, kAdobeSize));
    }
  }
  std::string header = "\xFF\xD8";
  if (has_jfif || (is_jfif_compatible && !has_adobe)) {
    header += EncodeSegment(kJfif, EncodeJfif(GetResolution(metadata).value_or(Resolution{})));
  }
  header +=
      EncodeSegment(kExif, EncodeExif(metadata, bounds, kMaxSegmentData - kExifPrefix.size()));
  header += EncodeSegment(kXmp, LimitXmpSize(metadata.xmp, kMaxSegmentData - kXmp.prefix.size()));
  if (!metadata.iptc.empty())
    header += EncodeSegment(kPhotoshop, EncodeIptcResource(metadata.iptc));
  for (const std::string& text : metadata.jpeg_comments) header += EncodeSegment(kComment, text);
  return absl::StrCat(header, body, "\xFF\xD9");
}

}  // namespace recon
