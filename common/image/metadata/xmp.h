// The allowlist of XMP properties.
#pragma once

#include <string>
#include <string_view>

#include "common/image/metadata/metadata.h"

namespace recon {

// Sets `metadata.xmp` to the allowed properties of `packet`, and `metadata.orientation` to its
// orientation unless that is already set. An invalid packet has no properties.
void ReadXmp(std::string_view packet, Metadata& metadata);

// Returns `packet`, a result of ReadXmp, without those properties that would make it larger than
// `max_size`. The largest are omitted first.
std::string LimitXmpSize(const std::string& packet, size_t max_size);

}  // namespace recon
