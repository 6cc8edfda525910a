#include "common/image/metadata/tiff_directory.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "common/image/bytes.h"

namespace recon {
namespace {

using Type = TiffField::Type;

constexpr uint64_t kMaxFieldBytes = 16 << 20;
constexpr size_t kEntrySize = 12;  // In a classic TIFF file.

// Bytes per value. 0 for an unknown type.
size_t GetValueSize(uint64_t type) {
  constexpr std::array<uint8_t, 19> kSizes = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4,
                                              8, 4, 8, 4, 0, 0, 8, 8, 8};
  return type < kSizes.size() ? kSizes[type] : 0;
}

void ReverseByteOrder(TiffField& field) {
  constexpr int kSignedRational = 10;
  const int type = std::to_underlying(field.type);
  const bool is_pair = field.type == Type::kRational || type == kSignedRational;
  const auto word_size = static_cast<ptrdiff_t>(is_pair ? 4 : GetValueSize(type));
  for (auto word = field.bytes.begin(); word != field.bytes.end(); word += word_size) {
    std::reverse(word, word + word_size);
  }
}

}  // namespace

TiffField TiffField::FromText(std::string_view text) {
  return {Type::kAscii, std::string(text) + '\0'};
}

TiffField TiffField::FromIntegers(Type type, std::span<const uint64_t> values) {
  TiffField field{type};
  for (const uint64_t value : values) {
    field.bytes += EncodeLittleEndian(value, GetValueSize(std::to_underlying(type)));
  }
  return field;
}

TiffField TiffField::FromRational(double value) {
  value = std::clamp<double>(value, 0, UINT32_MAX);
  double denominator = 1;
  while (denominator < 1e9 && 10 * denominator * value < UINT32_MAX &&
         std::abs(std::remainder(value * denominator, 1)) > 1e-7) {
    denominator *= 10;
  }
  return {Type::kRational, EncodeLittleEndian(std::llround(value * denominator), 4) +
                               EncodeLittleEndian(std::llround(denominator), 4)};
}

size_t TiffField::count() const {
  return bytes.size() / std::max<size_t>(GetValueSize(std::to_underlying(type)), 1);
}

uint64_t TiffField::GetInteger(size_t index) const {
  const size_t size = GetValueSize(std::to_underlying(type));
  return ReadLittleEndian(bytes, index * size, size);
}

double TiffField::GetRational() const {
  const uint64_t denominator = ReadLittleEndian(bytes, 4, 4);
  if (type != Type::kRational || denominator == 0) return 0;
  return static_cast<double>(ReadLittleEndian(bytes, 0, 4)) / static_cast<double>(denominator);
}

uint64_t GetInteger(const TiffDirectory& directory, uint16_t tag, uint64_t default_value) {
  const auto field = directory.find(tag);
  return field == directory.end() ? default_value : field->second.GetInteger();
}

TiffReader::TiffReader(std::string_view file)
    : file_(file),
      is_big_endian_(file.starts_with("MM")),
      // Pages may share the values of their fields.
      remaining_bytes_(2 * std::ssize(file) + int64_t{kMaxFieldBytes}) {
  constexpr uint64_t kClassicVersion = 42;
  constexpr uint64_t kBigVersion = 43;
  const uint64_t version = is_big_endian_ || file.starts_with("II") ? ReadInteger(2, 2) : 0;
  if (version == kBigVersion) offset_size_ = 8;
  if (version == kClassicVersion || version == kBigVersion) {
    first_offset_ = ReadInteger(offset_size_, offset_size_);
  }
}

uint64_t TiffReader::ReadInteger(uint64_t position, size_t size) const {
  return (is_big_endian_ ? ReadBigEndian : ReadLittleEndian)(file_, position, size);
}

std::optional<TiffReader::Entry> TiffReader::ReadDirectory(uint64_t offset) {
  const size_t count_size = offset_size_ == 4 ? 2 : 8;
  const size_t entry_size = 4 + 2 * offset_size_;
  const uint64_t entry_count = ReadInteger(offset, count_size);
  if (offset < 2 * offset_size_ || entry_count == 0 || entry_count > UINT16_MAX) return {};
  const uint64_t end = offset + count_size + entry_count * entry_size;
  remaining_bytes_ -= static_cast<int64_t>(end - offset);
  if (end > file_.size() || remaining_bytes_ < 0) return {};

  Entry entry{
      .offset = offset, .next_offset = ReadInteger(end, offset_size_), .next_offset_position = end};
  for (uint64_t position = offset + count_size; position < end; position += entry_size) {
    const uint64_t type = ReadInteger(position + 2, 2);
    const uint64_t count = ReadInteger(position + 4, offset_size_);
    const uint64_t size = std::min<uint64_t>(count, UINT32_MAX) * GetValueSize(type);
    uint64_t value_position = position + 4 + offset_size_;
    if (size > offset_size_) value_position = ReadInteger(value_position, offset_size_);
    const std::string_view bytes = SliceBytes(file_, value_position, size);
    if (size == 0 || bytes.size() != size) continue;
    remaining_bytes_ -= static_cast<int64_t>(size);
    if (remaining_bytes_ < 0) return {};
    if (size > kMaxFieldBytes) continue;
    TiffField field{static_cast<Type>(type), std::string(bytes)};
    if (is_big_endian_) ReverseByteOrder(field);
    entry.fields.try_emplace(ReadInteger(position, 2), std::move(field));
  }
  return entry;
}

TiffDirectory TiffReader::ReadChild(const TiffDirectory& parent, uint16_t tag) {
  return ReadDirectory(GetInteger(parent, tag, 0)).value_or(Entry{}).fields;
}

std::string TiffReader::GetStoredBytes(TiffField field) const {
  if (is_big_endian_) ReverseByteOrder(field);
  return std::move(field.bytes);
}

void TiffReader::IsolateDirectory(const Entry& entry, std::string& copy) const {
  const auto encode = is_big_endian_ ? EncodeBigEndian : EncodeLittleEndian;
  copy.replace(offset_size_, offset_size_, encode(entry.offset, offset_size_));
  copy.replace(entry.next_offset_position, offset_size_, encode(0, offset_size_));
}

uint32_t TiffWriter::AppendData(std::string_view bytes) {
  const size_t offset = file_.size();
  file_ += bytes;
  if (file_.size() % 2 != 0) file_ += '\0';  // Offsets must be even.
  return offset;
}

TiffWriter::Positions TiffWriter::AppendPage(const TiffDirectory& directory) {
  const size_t pointer_position =
      std::exchange(next_offset_position_, file_.size() + 2 + kEntrySize * directory.size());
  return AppendChild(directory, pointer_position);
}

TiffWriter::Positions TiffWriter::AppendChild(const TiffDirectory& directory,
                                              size_t pointer_position) {
  file_.replace(pointer_position, 4, EncodeLittleEndian(file_.size(), 4));
  file_ += EncodeLittleEndian(directory.size(), 2);
  size_t position = file_.size();
  file_.append(kEntrySize * directory.size() + 4, '\0');
  Positions positions;
  for (const auto& [tag, field] : directory) {
    const std::string entry =
        EncodeLittleEndian(tag, 2) + EncodeLittleEndian(std::to_underlying(field.type), 2) +
        EncodeLittleEndian(field.count(), 4) +
        (field.bytes.size() <= 4 ? field.bytes : EncodeLittleEndian(AppendData(field.bytes), 4));
    file_.replace(position, entry.size(), entry);
    positions[tag] = position + 8;
    position += kEntrySize;
  }
  return positions;
}

}  // namespace recon
