#pragma once

#include <string>

#include "common/image/metadata/metadata.h"

namespace recon {

// For formats other than PNG. Returns the ICC profile of `color_space`, or else builds one that is
// equivalent to its PNG chunks. Empty for sRGB and for an unknown colour space.
std::string GetIccProfile(const ColorSpace& color_space, bool is_grey);

}  // namespace recon
