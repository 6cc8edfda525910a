#pragma once

#include <zlib.h>

#include <string>

#include "common/image/bytes.h"

namespace recon {

inline std::string EncodePngChunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return EncodeBigEndian(data.size(), 4) + body +
         EncodeBigEndian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()), 4);
}

// Returns `png` with `chunks` after IHDR.
inline std::string PrependPngChunks(std::string png, const std::string& chunks) {
  return png.insert(33, chunks);
}

// Returns `png` with `chunks` between its pixels and IEND.
inline std::string AppendPngChunks(std::string png, const std::string& chunks) {
  return png.insert(png.size() - 12, chunks);
}

}  // namespace recon
