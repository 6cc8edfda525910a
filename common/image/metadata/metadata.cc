#include "common/image/metadata/metadata.h"

#include <glib.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/image/metadata/iptc.h"
#include "common/image/metadata/tiff_tags.h"

namespace recon {
namespace {

void ScaleField(TiffDirectory& directory, uint16_t tag, double factor) {
  if (!directory.contains(tag)) return;
  directory[tag] = TiffField::FromRational(factor * directory[tag].GetRational());
}

void SwapFields(TiffDirectory& directory, uint16_t first_tag, uint16_t second_tag) {
  if (!directory.contains(first_tag) || !directory.contains(second_tag)) return;
  std::swap(directory[first_tag], directory[second_tag]);
}

void AddText(TiffDirectory& directory, uint16_t tag, std::string_view text) {
  if (!text.empty()) directory.try_emplace(tag, TiffField::FromText(ConvertToUtf8(text)));
}

// EXIF stores local time, so any zone in `text` is ignored.
void AddCreationTime(ExifDirectories& directories, const std::string& text) {
  for (const char* format :
       {"%Y:%m:%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%a, %d %b %Y %H:%M:%S",
        "%d %b %Y %H:%M:%S", "%Y%m%d %H%M%S", "%Y-%m-%d", "%Y%m%d"}) {
    std::tm time{};
    if (strptime(text.c_str(), format, &time) == nullptr) continue;
    const absl::TimeZone zone = absl::UTCTimeZone();
    AddText(directories.exif, tags::kDateTimeOriginal,
            absl::FormatTime("%Y:%m:%d %H:%M:%S", absl::FromTM(time, zone), zone));
    return;
  }
}

}  // namespace

void ScaleResolution(Metadata& metadata, double x_factor, double y_factor) {
  metadata.layout_tags.clear();
  if (metadata.header_resolution) {
    metadata.header_resolution->x *= x_factor;
    metadata.header_resolution->y *= y_factor;
  }
  ScaleField(metadata.tags.main, tags::kXResolution, x_factor);
  ScaleField(metadata.tags.main, tags::kYResolution, y_factor);
  ScaleField(metadata.tags.exif, tags::kFocalPlaneXResolution, x_factor);
  ScaleField(metadata.tags.exif, tags::kFocalPlaneYResolution, y_factor);
}

void TransposeResolution(Metadata& metadata) {
  if (metadata.header_resolution) {
    std::swap(metadata.header_resolution->x, metadata.header_resolution->y);
  }
  SwapFields(metadata.tags.main, tags::kXResolution, tags::kYResolution);
  SwapFields(metadata.tags.exif, tags::kFocalPlaneXResolution, tags::kFocalPlaneYResolution);
}

std::optional<Resolution> GetResolution(const Metadata& metadata) {
  const TiffDirectory& main = metadata.tags.main;
  if (metadata.header_resolution || !main.contains(tags::kXResolution) ||
      !main.contains(tags::kYResolution)) {
    return metadata.header_resolution;
  }
  const double x = main.at(tags::kXResolution).GetRational();
  const double y = main.at(tags::kYResolution).GetRational();
  const uint64_t unit = GetInteger(main, tags::kResolutionUnit, 2);
  if (x == 0 || y == 0 || unit < 1 || unit > 3) return std::nullopt;
  return Resolution{x, y, static_cast<Resolution::Unit>(unit)};
}

void CopyResolutionToTags(Metadata& metadata) {
  TiffDirectory& main = metadata.tags.main;
  if (!metadata.header_resolution || main.contains(tags::kXResolution)) return;
  const auto [x, y, unit] = *metadata.header_resolution;
  main[tags::kXResolution] = TiffField::FromRational(x);
  main[tags::kYResolution] = TiffField::FromRational(y);
  main[tags::kResolutionUnit] =
      TiffField::FromInteger(TiffField::Type::kShort, std::to_underlying(unit));
}

void CopyPngTextsToTags(Metadata& metadata) {
  for (const auto& [keyword, text] : metadata.png_texts) {
    const auto has_keyword = [&](const char* name) {
      return absl::EqualsIgnoreCase(keyword, name);
    };
    if (has_keyword("Author") || has_keyword("Artist")) {
      AddText(metadata.tags.main, tags::kArtist, text);
    }
    if (has_keyword("Copyright")) AddText(metadata.tags.main, tags::kCopyright, text);
    if (has_keyword("Description")) AddText(metadata.tags.main, tags::kImageDescription, text);
    if (has_keyword("Creation Time")) AddCreationTime(metadata.tags, text);
  }
}

void CopyIptcToTags(Metadata& metadata) {
  const auto get_text = [&](IptcDataset dataset) {
    return absl::StrJoin(FindIptcValues(metadata.iptc, dataset), "; ");
  };
  AddText(metadata.tags.main, tags::kArtist, get_text(IptcDataset::kByline));
  AddText(metadata.tags.main, tags::kCopyright, get_text(IptcDataset::kCopyright));
  AddText(metadata.tags.main, tags::kImageDescription, get_text(IptcDataset::kCaption));
  AddCreationTime(metadata.tags, absl::StrCat(get_text(IptcDataset::kDateCreated), " ",
                                              get_text(IptcDataset::kTimeCreated)));
}

std::string ConvertToUtf8(std::string_view text) {
  if (g_utf8_validate_len(text.data(), text.size(), nullptr) != 0) return std::string(text);
  std::string utf8;
  for (const char character : text) {
    const auto code = static_cast<uint8_t>(character);
    if (code >= 0x80) utf8 += static_cast<char>(0xC0 | code >> 6);
    utf8 += static_cast<char>(code >= 0x80 ? code & 0xBF : code);
  }
  return utf8;
}

}  // namespace recon
