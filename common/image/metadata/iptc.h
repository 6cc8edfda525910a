// The allowlist of IPTC's Information Interchange Model (IIM 4.2).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace recon {

// Numbers in the application record.
enum class IptcDataset : std::uint8_t {
  kDateCreated = 55,
  kTimeCreated = 60,
  kByline = 80,
  kCopyright = 116,
  kCaption = 120,
};

// Returns the text datasets of `block`, which holds either datasets or Photoshop image resources.
// The result fits into a JPEG segment.
std::string FilterIptc(std::string_view block);

std::vector<std::string_view> FindIptcValues(std::string_view datasets, IptcDataset number);

// Returns `datasets` as a Photoshop image resource.
std::string EncodeIptcResource(std::string_view datasets);

}  // namespace recon
