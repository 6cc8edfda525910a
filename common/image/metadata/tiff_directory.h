// Image file directories (TIFF 6.0, section 2), the structure of TIFF files, EXIF and MPF.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace recon {

struct TiffField {
  enum class Type : std::uint8_t {
    kByte = 1,
    kAscii = 2,
    kShort = 3,
    kLong = 4,
    kRational = 5,
    kUndefined = 7,
    kDouble = 12,  // The last type of a classic TIFF file.
  };

  static TiffField FromText(std::string_view text);
  static TiffField FromIntegers(Type type, std::span<const uint64_t> values);
  static TiffField FromInteger(Type type, uint64_t value) {
    return FromIntegers(type, {&value, 1});
  }
  static TiffField FromRational(double value);

  size_t count() const;
  // Returns 0 if `index` is out of range.
  uint64_t GetInteger(size_t index = 0) const;
  // Returns 0 unless the field starts with a rational whose denominator is positive.
  double GetRational() const;

  Type type = Type::kUndefined;
  std::string bytes;  // Little-endian.
};

// Fields by tag.
using TiffDirectory = std::map<uint16_t, TiffField>;

uint64_t GetInteger(const TiffDirectory& directory, uint16_t tag, uint64_t default_value);

// Reads untrusted classic TIFF and BigTIFF structures of either byte order. All calls together
// take time and memory linear in the file's size, even if directories overlap or form a cycle.
class TiffReader {
 public:
  struct Entry {
    TiffDirectory fields;
    uint64_t offset = 0;
    uint64_t next_offset = 0;  // 0 after the last directory.
    uint64_t next_offset_position = 0;
  };

  // `file` must outlive the reader.
  explicit TiffReader(std::string_view file);

  // 0 if the file has no TIFF header.
  uint64_t first_offset() const { return first_offset_; }
  // Omits fields that are invalid or larger than 16 MiB. Empty if the directory is invalid.
  std::optional<Entry> ReadDirectory(uint64_t offset);
  // The directory that `tag` of `parent` points to, or an empty one.
  TiffDirectory ReadChild(const TiffDirectory& parent, uint16_t tag);
  // The bytes of `field` in the order of the file, for a blob that is declared as numbers.
  std::string GetStoredBytes(TiffField field) const;
  // Edits `copy`, a copy of the file, so that `entry` is its only directory.
  void IsolateDirectory(const Entry& entry, std::string& copy) const;

 private:
  uint64_t ReadInteger(uint64_t position, size_t size) const;

  std::string_view file_;
  bool is_big_endian_ = false;
  size_t offset_size_ = 4;  // 8 in BigTIFF.
  uint64_t first_offset_ = 0;
  int64_t remaining_bytes_ = 0;
};

// Builds a little-endian classic TIFF structure.
class TiffWriter {
 public:
  // Returns the offset of `bytes`.
  uint32_t AppendData(std::string_view bytes);
  // The position of each field's value in the file, by tag.
  using Positions = std::map<uint16_t, size_t>;
  // Appends a directory to the file's main chain.
  Positions AppendPage(const TiffDirectory& directory);
  // Appends a directory, and stores its offset in the pointer field at `pointer_position`.
  Positions AppendChild(const TiffDirectory& directory, size_t pointer_position);

  std::string Finish() && { return std::move(file_); }

 private:
  std::string file_{"II*\0\0\0\0\0", 8};
  size_t next_offset_position_ = 4;
};

}  // namespace recon
