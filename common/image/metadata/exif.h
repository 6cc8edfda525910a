// The allowlist of TIFF and EXIF tags.
#pragma once

#include <string>
#include <string_view>

#include "common/image/metadata/metadata.h"
#include "common/rect.h"

namespace recon {

// The prefix of an EXIF block in a JPEG file.
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// Sets `metadata.tags` and `metadata.orientation` from `directory` and its children.
void ReadTags(TiffReader& reader, const TiffDirectory& directory, Metadata& metadata);
// The same for an EXIF block, with or without kExifPrefix. An invalid block has no tags.
void ReadExif(std::string_view block, Metadata& metadata);

// Appends a page with the fields of `directory`, then of `metadata.tags` and the orientation.
// `bounds` is the size of the stored pixels.
void WriteTags(TiffWriter& writer, TiffDirectory directory, const Metadata& metadata,
               const Rect& bounds);
// Returns an EXIF block without the prefix, or an empty string if there is nothing to store. It
// omits the largest fields until the block fits into `max_size`.
std::string EncodeExif(Metadata metadata, const Rect& bounds, size_t max_size = SIZE_MAX);

}  // namespace recon
