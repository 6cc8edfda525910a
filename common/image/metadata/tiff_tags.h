// The TIFF and EXIF tags that the code names (TIFF 6.0; CIPA DC-008).
#pragma once

#include <cstdint>

namespace recon::tags {

inline constexpr uint16_t kNewSubfileType = 254;
inline constexpr uint16_t kSubfileType = 255;
inline constexpr uint16_t kImageWidth = 256;
inline constexpr uint16_t kImageLength = 257;
inline constexpr uint16_t kBitsPerSample = 258;
inline constexpr uint16_t kCompression = 259;
inline constexpr uint16_t kPhotometric = 262;
inline constexpr uint16_t kImageDescription = 270;
inline constexpr uint16_t kStripOffsets = 273;
inline constexpr uint16_t kOrientation = 274;
inline constexpr uint16_t kSamplesPerPixel = 277;
inline constexpr uint16_t kStripByteCounts = 279;
inline constexpr uint16_t kXResolution = 282;
inline constexpr uint16_t kYResolution = 283;
inline constexpr uint16_t kPlanarConfiguration = 284;
inline constexpr uint16_t kResolutionUnit = 296;
inline constexpr uint16_t kArtist = 315;
inline constexpr uint16_t kSubIfds = 330;
inline constexpr uint16_t kExtraSamples = 338;
inline constexpr uint16_t kXmp = 700;
inline constexpr uint16_t kCopyright = 33432;
inline constexpr uint16_t kIptc = 33723;
inline constexpr uint16_t kPhotoshop = 34377;
inline constexpr uint16_t kExifDirectory = 34665;
inline constexpr uint16_t kGpsDirectory = 34853;
inline constexpr uint16_t kDateTimeOriginal = 36867;
inline constexpr uint16_t kPixelXDimension = 40962;
inline constexpr uint16_t kPixelYDimension = 40963;
inline constexpr uint16_t kInteropDirectory = 40965;
inline constexpr uint16_t kFocalPlaneXResolution = 41486;
inline constexpr uint16_t kFocalPlaneYResolution = 41487;
inline constexpr uint16_t kMultiPictureEntries = 45058;
inline constexpr uint16_t kDngVersion = 50706;

}  // namespace recon::tags
