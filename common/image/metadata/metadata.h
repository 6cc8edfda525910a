// The metadata that an output may inherit from its input.
//
// Every member is filled through an allowlist, because thumbnails, previews, depth maps and maker
// notes can show what a job removed from the pixels. Encoders write nothing but this struct.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/image/metadata/tiff_directory.h"

namespace recon {

// In pixels per unit.
struct Resolution {
  enum class Unit : std::uint8_t { kNone = 1, kInch = 2, kCentimeter = 3 };  // TIFF's values.

  double x = 1;
  double y = 1;
  Unit unit = Unit::kNone;
};

// How sample values map to colours.
struct ColorSpace {
  std::string icc_profile;
  std::map<std::string, std::string> png_chunks;  // Data by type: gAMA, cHRM, cICP and others.
};

struct ExifDirectories {
  TiffDirectory main;  // Without pointers to the others, and without the orientation.
  TiffDirectory exif;
  TiffDirectory gps;
  TiffDirectory interop;
};

struct Metadata {
  ColorSpace color_space;
  ExifDirectories tags;
  // TIFF fields that state the array's shape or map position. A resize or rotation clears them.
  TiffDirectory layout_tags;
  std::optional<Resolution> header_resolution;  // From JFIF or pHYs. `tags` may have another.
  std::optional<int> orientation;               // EXIF's 1 to 8.
  std::string xmp;
  std::string iptc;  // IIM datasets.
  std::vector<std::string> jpeg_comments;
  std::vector<std::pair<std::string, std::string>> png_texts;  // Keyword and UTF-8 text.
  std::string png_time;                                        // The data of tIME.
};

// Updates the resolution for an image that was enlarged by these factors.
void ScaleResolution(Metadata& metadata, double x_factor, double y_factor);
// Updates the resolution for an image whose rows became columns.
void TransposeResolution(Metadata& metadata);
// `header_resolution`, or else the resolution in `tags`.
std::optional<Resolution> GetResolution(const Metadata& metadata);

// Each function copies its source to those `tags` that are absent, for output formats that cannot
// store the source.
void CopyResolutionToTags(Metadata& metadata);
void CopyPngTextsToTags(Metadata& metadata);
void CopyIptcToTags(Metadata& metadata);

// Returns `text` if it is valid UTF-8, and otherwise decodes it as Latin-1.
std::string ConvertToUtf8(std::string_view text);

}  // namespace recon
