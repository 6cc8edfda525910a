// Integers in binary file formats.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace recon {

// Like substr, but returns an empty view if `position` is past the end.
inline std::string_view SliceBytes(std::string_view bytes, size_t position,
                                   size_t size = std::string_view::npos) {
  return bytes.substr(std::min(position, bytes.size()), size);
}

// Reads `size` bytes, or as many of them as `bytes` has after `position`.
inline uint64_t ReadBigEndian(std::string_view bytes, size_t position, size_t size) {
  uint64_t value = 0;
  for (const char byte : SliceBytes(bytes, position, size)) {
    value = value << 8 | static_cast<uint8_t>(byte);
  }
  return value;
}

inline uint64_t ReadLittleEndian(std::string_view bytes, size_t position, size_t size) {
  const std::string_view slice = SliceBytes(bytes, position, size);
  return ReadBigEndian(std::string(slice.rbegin(), slice.rend()), 0, size);
}

inline std::string EncodeLittleEndian(uint64_t value, size_t size) {
  std::string bytes;
  for (; bytes.size() < size; value >>= 8) bytes += static_cast<char>(value);
  return bytes;
}

inline std::string EncodeBigEndian(uint64_t value, size_t size) {
  std::string bytes = EncodeLittleEndian(value, size);
  std::ranges::reverse(bytes);
  return bytes;
}

}  // namespace recon
