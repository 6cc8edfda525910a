#include "common/image/metadata/iptc.h"

#include <generator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/image/bytes.h"

namespace recon {
namespace {

constexpr std::string_view kResourceSignature = "8BIM";
constexpr uint64_t kIptcResourceId = 0x0404;
constexpr size_t kHeaderSize = 5;
constexpr uint64_t kEnvelopeRecord = 1;
constexpr uint64_t kApplicationRecord = 2;

struct Dataset {
  uint64_t record;
  uint64_t number;
  std::string_view bytes;  // With the header.
};

std::generator<Dataset> ParseDatasets(std::string_view block) {
  while (block.starts_with('\x1C')) {
    size_t size = ReadBigEndian(block, 3, 2);
    if (size >= 0x8000) {  // The size of the extended length field.
      size -= 0x8000;
      size += std::min<size_t>(ReadBigEndian(block, kHeaderSize, size), block.size());
    }
    if (kHeaderSize + size > block.size()) break;
    co_yield {ReadBigEndian(block, 1, 1), ReadBigEndian(block, 2, 1),
              block.substr(0, kHeaderSize + size)};
    block.remove_prefix(kHeaderSize + size);
  }
}

// A resource has a signature, an id, a Pascal string, a size and data, each padded to even size.
std::string_view FindIptcResource(std::string_view resources) {
  while (resources.starts_with(kResourceSignature)) {
    const size_t size_position = 6 + (ReadBigEndian(resources, 6, 1) + 2) / 2 * 2;
    const size_t size = ReadBigEndian(resources, size_position, 4);
    if (ReadBigEndian(resources, 4, 2) == kIptcResourceId) {
      return SliceBytes(resources, size_position + 4, size);
    }
    resources = SliceBytes(resources, size_position + 4 + size + size % 2);
  }
  return {};
}

}  // namespace

std::string FilterIptc(std::string_view block) {
  constexpr uint64_t kCharacterSet = 90;
  constexpr uint64_t kRasterizedCaption = 125;
  constexpr uint64_t kOrientation = 131;
  constexpr uint64_t kLastTextDataset = 135;  // Audio and previews follow.
  constexpr size_t kMaxSize = 65'000;
  if (block.starts_with(kResourceSignature)) block = FindIptcResource(block);
  std::string filtered;
  for (const auto& [record, number, bytes] : ParseDatasets(block)) {
    const bool is_allowed =
        record == kApplicationRecord
            ? number <= kLastTextDataset && number != kRasterizedCaption && number != kOrientation
            : record == kEnvelopeRecord && number == kCharacterSet;
    if (is_allowed && filtered.size() + bytes.size() <= kMaxSize) filtered += bytes;
  }
  return filtered;
}

std::vector<std::string_view> FindIptcValues(std::string_view datasets, IptcDataset number) {
  std::vector<std::string_view> values;
  for (const Dataset& dataset : ParseDatasets(datasets)) {
    if (dataset.record == kApplicationRecord && dataset.number == std::to_underlying(number)) {
      values.push_back(dataset.bytes.substr(kHeaderSize));
    }
  }
  return values;
}

std::string EncodeIptcResource(std::string_view datasets) {
  const std::string empty_name(2, '\0');
  return absl::StrCat(kResourceSignature, EncodeBigEndian(kIptcResourceId, 2), empty_name,
                      EncodeBigEndian(datasets.size(), 4), datasets,
                      std::string(datasets.size() % 2, '\0'));
}

}  // namespace recon
