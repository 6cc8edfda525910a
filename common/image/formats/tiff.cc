// libvips converts one page's pixels. It exposes neither subfile types nor EXIF, and writes only
// pages of one size, so the directories are read and written here.
#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <set>

#include "absl/strings/str_format.h"
#include "common/image/formats/formats.h"
#include "common/image/metadata/color_profile.h"
#include "common/image/metadata/exif.h"
#include "common/image/metadata/iptc.h"
#include "common/image/metadata/tiff_tags.h"
#include "common/image/metadata/xmp.h"
#include "common/limits.h"
#include "common/status.h"

namespace recon {
namespace {

using absl::InvalidArgumentError;
using absl::StrFormat;
using Entry = TiffReader::Entry;
using Type = TiffField::Type;

// GeoTIFF's scale, tie points, transformation and keys, and GDAL's no-data value.
constexpr auto kMapTags =
    std::to_array<uint16_t>({33550, 33922, 34264, 34735, 34736, 34737, 42113});

struct TiffFile {
  explicit TiffFile(std::string_view file) : bytes(file), reader(file) {}

  std::string_view bytes;
  TiffReader reader;
  size_t directory_count = 0;
  std::string copy;  // A copy of `bytes`, edited by IsolateDirectory for each page.
};

bool IsThumbnail(const Entry& entry) {
  constexpr uint64_t kReducedBit = 1;
  constexpr uint64_t kOldReducedType = 2;
  return (GetInteger(entry.fields, tags::kNewSubfileType, 0) & kReducedBit) != 0 ||
         GetInteger(entry.fields, tags::kSubfileType, 0) == kOldReducedType;
}

std::string_view GetBytes(const TiffDirectory& fields, uint16_t tag) {
  return fields.contains(tag) ? std::string_view(fields.at(tag).bytes) : "";
}

// Returns the full-resolution images. TIFF/EP stores them as children of a thumbnail.
absl::StatusOr<std::vector<Entry>> FindPages(TiffFile& file) {
  constexpr size_t kMaxDirectoryCount = 8 * kMaxPages;
  std::vector<Entry> entries;
  std::set<uint64_t> offsets;
  const auto append_chain = [&](uint64_t offset) {
    while (offset != 0 && offsets.insert(offset).second && entries.size() < kMaxDirectoryCount) {
      std::optional<Entry> entry = file.reader.ReadDirectory(offset);
      if (!entry) return false;
      offset = entries.emplace_back(*std::move(entry)).next_offset;
    }
    return true;
  };
  if (!append_chain(file.reader.first_offset()) || entries.empty()) return MakeCorruptFileError();
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].fields.contains(tags::kDngVersion)) {
      return InvalidArgumentError("is a DNG raw file, which is not supported; develop it first");
    }
    if (!IsThumbnail(entries[i]) || !entries[i].fields.contains(tags::kSubIfds)) continue;
    const TiffField children = entries[i].fields.at(tags::kSubIfds);
    for (size_t j = 0; j < children.count(); ++j) {
      if (!append_chain(children.GetInteger(j))) return MakeCorruptFileError();
    }
  }
  file.directory_count = entries.size();
  if (!std::ranges::all_of(entries, IsThumbnail)) std::erase_if(entries, IsThumbnail);
  if (std::ssize(entries) > kMaxPages || file.directory_count >= kMaxDirectoryCount) {
    return InvalidArgumentError(StrFormat("has more than the limit of %d pages", kMaxPages));
  }
  return entries;
}

// ImageJ and tifffile can store a stack's frames behind one directory, where libtiff finds only the
// first.
absl::Status CheckNoHiddenFrames(const std::vector<Entry>& pages) {
  constexpr std::string_view kCountKey = "\nimages=";
  for (const Entry& page : pages) {
    const std::string_view text = GetBytes(page.fields, tags::kImageDescription);
    std::string_view count = text.contains(R"("truncated": true)") ? "several" : "1";
    if (pages.size() == 1 && text.starts_with("ImageJ=") && text.contains(kCountKey) &&
        GetInteger(page.fields, tags::kCompression, 1) == 1) {
      count = text.substr(text.find(kCountKey) + kCountKey.size(), 9);
      count = count.substr(0, count.find_first_not_of("0123456789"));
    }
    if (count == "1") continue;
    return InvalidArgumentError(
        StrFormat("is a stack of %s frames with a single TIFF directory, which is not supported; "
                  "save it with one directory per frame",
                  count));
  }
  return absl::OkStatus();
}

// Returns a specific error for sample layouts that libvips would misread or reject without a
// reason.
absl::Status CheckSamples(const TiffDirectory& fields) {
  constexpr uint64_t kTransparencyMask = 4;
  constexpr uint64_t kColorFilterArray = 32803;
  constexpr uint64_t kLinearRaw = 34892;
  const uint64_t photometric = GetInteger(fields, tags::kPhotometric, 1);
  if (photometric == kColorFilterArray || photometric == kLinearRaw) {
    return InvalidArgumentError("is a camera raw file, which is not supported; develop it first");
  }
  if (photometric == kTransparencyMask) {
    return InvalidArgumentError(
        "has a separate mask page, which is not supported; save it as alpha");
  }
  const uint64_t bit_count = GetInteger(fields, tags::kBitsPerSample, 1);
  if (!std::has_single_bit(bit_count) || bit_count > 32) {
    return InvalidArgumentError(
        StrFormat("is a TIFF file of %d-bit samples, which is not supported; convert it to 8-bit, "
                  "16-bit or 32-bit samples",
                  bit_count));
  }
  const size_t extra_count =
      fields.contains(tags::kExtraSamples) ? fields.at(tags::kExtraSamples).count() : 0;
  const uint64_t sample_count = GetInteger(fields, tags::kSamplesPerPixel, 1);
  const bool is_grey = photometric <= 1;
  if (extra_count > 1 || GetInteger(fields, tags::kExtraSamples, 1) == 0 ||
      sample_count > (is_grey ? 2 : 5)) {
    return InvalidArgumentError(StrFormat(
        "has %d channels, with an extra channel (ExtraSamples) that is neither colour nor alpha; "
        "mark it as alpha, or save it as a separate page or file",
        sample_count));
  }
  return absl::OkStatus();
}

Metadata ReadMetadata(TiffReader& reader, const TiffDirectory& fields) {
  Metadata metadata;
  ReadTags(reader, fields, metadata);
  ReadXmp(GetBytes(fields, tags::kXmp), metadata);
  metadata.iptc = FilterIptc(GetBytes(fields, tags::kPhotoshop));
  if (metadata.iptc.empty() && fields.contains(tags::kIptc)) {
    metadata.iptc = FilterIptc(reader.GetStoredBytes(fields.at(tags::kIptc)));
  }
  for (const uint16_t tag : kMapTags) {
    if (fields.contains(tag)) metadata.layout_tags[tag] = fields.at(tag);
  }
  // tifffile and OME-TIFF describe the array's shape. Outputs interleave their channels.
  const std::string_view description = GetBytes(fields, tags::kImageDescription);
  if (description.contains("\"shape\":") || description.starts_with("shape=") ||
      description.contains("<OME")) {
    auto field = metadata.tags.main.extract(tags::kImageDescription);
    if (GetInteger(fields, tags::kPlanarConfiguration, 1) == 1 &&
        !description.contains("Thumbnail") && !description.contains("BinData>")) {
      metadata.layout_tags.insert(std::move(field));
    }
  }
  return metadata;
}

absl::StatusOr<Page> DecodePage(TiffFile& file, const Entry& entry) {
  // libvips would count all directories again for each page, which takes quadratic time.
  if (file.directory_count > 1) {
    if (file.copy.empty()) file.copy = file.bytes;
    file.reader.IsolateDirectory(entry, file.copy);
  }
  try {
    // Without `unlimited`, libtiff rejects a strip of over 50 MiB.
    const VImage pixels = OpenWithVips(file.directory_count > 1 ? file.copy : file.bytes,
                                       VImage::option()->set("unlimited", true));
    if (std::cmp_not_equal(pixels.width(), GetInteger(entry.fields, tags::kImageWidth, 0)) ||
        std::cmp_not_equal(pixels.height(), GetInteger(entry.fields, tags::kImageLength, 0)) ||
        pixels.bands() > 5) {
      return MakeCorruptFileError();
    }
    Page page{pixels.copy_memory(), ReadMetadata(file.reader, entry.fields)};
    if (std::cmp_not_equal(pixels.bands(), GetInteger(entry.fields, tags::kSamplesPerPixel, 1))) {
      page.metadata.layout_tags.erase(tags::kImageDescription);
    }
    return page;
  } catch (const vips::VError&) {
    constexpr uint64_t kLastClassicCompression = 8;
    constexpr auto kLaterCompressions =
        std::to_array<uint64_t>({32773, 32946, 34925, 50000, 50001});
    const uint64_t compression = GetInteger(entry.fields, tags::kCompression, 1);
    if (compression <= kLastClassicCompression ||
        std::ranges::contains(kLaterCompressions, compression)) {
      throw;
    }
    vips_error_clear();
    return InvalidArgumentError(
        StrFormat("is a TIFF file with compression %d, which is not supported", compression));
  }
}

// Appends the strips of `encoded`, a file of one page, and returns the fields that describe them.
TiffDirectory AppendStrips(TiffWriter& writer, std::string_view encoded) {
  TiffReader reader(encoded);
  TiffDirectory fields = reader.ReadDirectory(reader.first_offset()).value_or(Entry{}).fields;
  const TiffField& source_offsets = fields.at(tags::kStripOffsets);
  std::vector<uint64_t> offsets;
  offsets.reserve(source_offsets.count());
  for (size_t i = 0; i < source_offsets.count(); ++i) {
    offsets.push_back(writer.AppendData(encoded.substr(
        source_offsets.GetInteger(i), fields.at(tags::kStripByteCounts).GetInteger(i))));
  }
  fields[tags::kStripOffsets] = TiffField::FromIntegers(Type::kLong, offsets);
  // Baseline TIFF requires a resolution. 1x1 without a unit leaves it unspecified.
  fields[tags::kXResolution] = fields[tags::kYResolution] = TiffField::FromRational(1);
  fields[tags::kResolutionUnit] = TiffField::FromInteger(Type::kShort, 1);
  return fields;
}

}  // namespace

PageHeaders ReadTiff(std::string_view file) {
  const auto source = std::make_shared<TiffFile>(file);
  ASSIGN_OR_RETURN(std::vector<Entry> pages, FindPages(*source));
  RETURN_IF_ERROR(CheckNoHiddenFrames(pages));
  std::vector<PageHeader> headers;
  for (Entry& page : pages) {
    RETURN_IF_ERROR(CheckSamples(page.fields));
    const auto get_value = [&](uint16_t tag, uint64_t default_value) {
      return static_cast<int64_t>(
          std::min<uint64_t>(GetInteger(page.fields, tag, default_value), INT32_MAX));
    };
    constexpr int64_t kPalette = 3;
    const int64_t bytes_per_pixel =
        get_value(tags::kPhotometric, 1) == kPalette
            ? 8
            : get_value(tags::kSamplesPerPixel, 1) * CeilDiv(get_value(tags::kBitsPerSample, 1), 8);
    headers.push_back(
        {get_value(tags::kImageLength, 0), get_value(tags::kImageWidth, 0), bytes_per_pixel});
    headers.back().decode = [source, page = std::move(page)] { return DecodePage(*source, page); };
  }
  return headers;
}

std::string WriteTiff(std::span<Page> pages) {
  TiffWriter writer;
  for (Page& page : pages) {
    const VImage& pixels = page.pixels;
    Metadata& metadata = page.metadata;
    CopyResolutionToTags(metadata);
    CopyPngTextsToTags(metadata);
    const std::string profile = GetIccProfile(metadata.color_space, pixels.bands() < 3);
    TiffDirectory fields =
        AppendStrips(writer, SaveWithVips(page, profile, ".tif[compression=deflate,level=1]"));
    if (metadata.tags.main.contains(tags::kXResolution)) {
      for (const uint16_t tag : {tags::kXResolution, tags::kYResolution, tags::kResolutionUnit})
        fields.erase(tag);
    }
    fields.merge(metadata.layout_tags);
    if (!metadata.xmp.empty()) fields[tags::kXmp] = {Type::kByte, metadata.xmp};
    if (!metadata.iptc.empty()) fields[tags::kIptc] = {Type::kUndefined, metadata.iptc};
    WriteTags(writer, std::move(fields), metadata, GetBounds(pixels));
  }
  return std::move(writer).Finish();
}

}  // namespace recon
