// The metadata segments of a JPEG file (ITU T.81, annex B).
#pragma once

#include <string>
#include <string_view>

#include "common/image/metadata/metadata.h"
#include "common/rect.h"

namespace recon {

// Includes the ICC profile.
Metadata ReadJpegMetadata(std::string_view file);

// The frames of a multi-picture file (CIPA DC-007). Previews and gain maps do not count.
uint64_t CountJpegFrames(std::string_view file);

// Returns the compressed pixels and the ICC profile of `file` with `metadata`. Every other segment
// and all data after the end of the image is dropped.
std::string ReplaceJpegMetadata(std::string_view file, const Metadata& metadata);

}  // namespace recon
