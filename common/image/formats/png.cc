// libvips converts the pixels. It drops the colour chunks and all chunks after the pixel data, so
// the metadata is read and written here (PNG specification, third edition).
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <generator>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/image/bytes.h"
#include "common/image/formats/formats.h"
#include "common/image/metadata/exif.h"
#include "common/image/metadata/iptc.h"
#include "common/image/metadata/xmp.h"

namespace recon {
namespace {

constexpr size_t kSignatureSize = 8;
constexpr size_t kChunkOverhead = 12;  // Length, type and CRC.
constexpr std::string_view kXmpKeyword = "XML:com.adobe.xmp";
// Summed over all text chunks, after decompression.
constexpr size_t kMaxTextBytes = 32 << 20;
constexpr size_t kMaxTextCount = 1000;

// Pairs of chunk type and data size in bytes.
constexpr auto kColorChunks = std::to_array<std::pair<std::string_view, size_t>>(
    {{"gAMA", 4}, {"cHRM", 32}, {"sRGB", 1}, {"cICP", 4}, {"mDCV", 24}, {"cLLI", 8}});

constexpr auto kAllowedKeywords = std::to_array<std::string_view>(
    {"artist", "author", "comment", "copyright", "creation time", "date:create", "date:modify",
     "description", "disclaimer", "license", "software", "source", "title", "warning"});

struct Chunk {
  std::string_view type;
  std::string_view data;
  std::string_view bytes;  // The whole chunk.
};

std::generator<Chunk> ParseChunks(std::string_view file) {
  for (file = SliceBytes(file, kSignatureSize); file.size() >= kChunkOverhead;) {
    const size_t size = ReadBigEndian(file, 0, 4);
    if (size > file.size() - kChunkOverhead) break;
    const Chunk chunk{file.substr(4, 4), file.substr(8, size),
                      file.substr(0, size + kChunkOverhead)};
    co_yield chunk;
    if (chunk.type == "IEND") break;
    file.remove_prefix(chunk.bytes.size());
  }
}

std::string EncodeChunk(std::string_view type, std::string_view data) {
  const std::string body = absl::StrCat(type, data);
  const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return absl::StrCat(EncodeBigEndian(data.size(), 4), body, EncodeBigEndian(crc, 4));
}

// Returns at most the first `max_size` bytes.
std::string Inflate(std::string_view compressed, size_t max_size) {
  std::string text;
  text.resize_and_overwrite(max_size, [&](char* data, uLongf size) {
    uncompress(reinterpret_cast<Bytef*>(data), &size,
               reinterpret_cast<const Bytef*>(compressed.data()), compressed.size());
    return size;
  });
  return text;
}

// Removes a NUL-terminated string from the front of `data`.
std::string_view ConsumeString(std::string_view& data) {
  const std::string_view text = data.substr(0, data.find('\0'));
  data = SliceBytes(data, text.size() + 1);
  return text;
}

// Returns the keyword and the text of a tEXt, zTXt or iTXt chunk.
std::pair<std::string_view, std::string> ParseText(Chunk chunk, size_t max_size) {
  const std::string_view keyword = ConsumeString(chunk.data);
  bool is_compressed = chunk.type == "zTXt";
  if (is_compressed) chunk.data = SliceBytes(chunk.data, 1);
  if (chunk.type == "iTXt") {
    is_compressed = chunk.data.starts_with('\1');
    chunk.data = SliceBytes(chunk.data, 2);
    ConsumeString(chunk.data);  // The language.
    ConsumeString(chunk.data);  // The translated keyword.
  }
  return {keyword, is_compressed ? Inflate(chunk.data, max_size)
                                 : std::string(chunk.data.substr(0, max_size))};
}

// ImageMagick's text form of a binary block: its name, its size and lines of hexadecimal digits.
std::string DecodeRawProfile(std::string_view text) {
  std::string digits;
  int word_index = 0;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAsciiWhitespace(), absl::SkipEmpty())) {
    if (word_index++ >= 2) digits += word;
  }
  std::string bytes;
  return absl::HexStringToBytes(digits, &bytes) ? bytes : "";
}

void ReadText(std::string_view keyword, const std::string& text, Metadata& metadata) {
  const std::string name = absl::AsciiStrToLower(keyword);
  if (keyword == kXmpKeyword) {
    ReadXmp(text, metadata);
  } else if (name == "raw profile type xmp") {
    ReadXmp(DecodeRawProfile(text), metadata);
  } else if (name == "raw profile type exif" || name == "raw profile type app1") {
    ReadExif(DecodeRawProfile(text), metadata);
  } else if (name == "raw profile type iptc" || name == "raw profile type 8bim") {
    if (metadata.iptc.empty()) metadata.iptc = FilterIptc(DecodeRawProfile(text));
  } else if (std::ranges::contains(kAllowedKeywords, name)) {
    metadata.png_texts.emplace_back(keyword, ConvertToUtf8(text.substr(0, text.find('\0'))));
  }
}

std::optional<Resolution> ParseResolution(std::string_view data) {
  const auto x = static_cast<double>(ReadBigEndian(data, 0, 4));
  const auto y = static_cast<double>(ReadBigEndian(data, 4, 4));
  if (data.size() != 9 || x == 0 || y == 0) return std::nullopt;
  const bool is_per_meter = data[8] == 1;
  if (is_per_meter) return Resolution{x / 100, y / 100, Resolution::Unit::kCentimeter};
  return Resolution{x, y, Resolution::Unit::kNone};
}

std::string EncodeResolution(const Resolution& resolution) {
  double scale = resolution.unit == Resolution::Unit::kInch ? 100 / 2.54 : 100;
  if (resolution.unit == Resolution::Unit::kNone) scale = 1;
  const auto encode = [&](double value) {
    return EncodeBigEndian(std::llround(std::clamp<double>(scale * value, 1, INT32_MAX)), 4);
  };
  return encode(resolution.x) + encode(resolution.y) +
         (resolution.unit == Resolution::Unit::kNone ? '\0' : '\1');
}

Metadata ReadMetadata(std::string_view file) {
  Metadata metadata;
  std::string_view exif;
  size_t text_bytes = 0;
  size_t text_count = 0;
  for (const Chunk& chunk : ParseChunks(file)) {
    const auto& [type, data, bytes] = chunk;
    if (std::ranges::contains(kColorChunks, std::pair(type, data.size()))) {
      metadata.color_space.png_chunks.emplace(type, data);
    } else if (type == "pHYs") {
      metadata.header_resolution = ParseResolution(data);
    } else if (type == "tIME" && data.size() == 7) {
      metadata.png_time = data;
    } else if (type == "eXIf") {
      exif = data;
    } else if ((type == "tEXt" || type == "zTXt" || type == "iTXt") &&
               ++text_count <= kMaxTextCount) {
      const auto [keyword, text] = ParseText(chunk, kMaxTextBytes - text_bytes);
      text_bytes += text.size();
      ReadText(keyword, text, metadata);
    }
  }
  ReadExif(exif, metadata);
  return metadata;
}

std::string EncodeText(std::string_view keyword, std::string_view text) {
  const bool is_plain = keyword != kXmpKeyword && std::ranges::all_of(text, absl::ascii_isascii);
  return EncodeChunk(is_plain ? "tEXt" : "iTXt",
                     absl::StrCat(keyword, std::string(is_plain ? 1 : 5, '\0'), text));
}

std::string EncodeMetadata(const Metadata& metadata, const Rect& bounds) {
  std::string chunks;
  for (const auto& [type, data] : metadata.color_space.png_chunks)
    chunks += EncodeChunk(type, data);
  if (const auto resolution = GetResolution(metadata)) {
    chunks += EncodeChunk("pHYs", EncodeResolution(*resolution));
  }
  if (const std::string exif = EncodeExif(metadata, bounds); !exif.empty()) {
    chunks += EncodeChunk("eXIf", exif);
  }
  if (!metadata.png_time.empty()) chunks += EncodeChunk("tIME", metadata.png_time);
  if (!metadata.xmp.empty()) chunks += EncodeText(kXmpKeyword, metadata.xmp);
  for (const auto& [keyword, text] : metadata.png_texts) chunks += EncodeText(keyword, text);
  return chunks;
}

}  // namespace

PageHeaders ReadPng(std::string_view file) {
  for (const Chunk& chunk : ParseChunks(file)) {
    if (chunk.type == "IDAT") break;
    const uint64_t frame_count = chunk.type == "acTL" ? ReadBigEndian(chunk.data, 0, 4) : 1;
    if (frame_count > 1) return MakeAnimationError(frame_count);
  }
  return MakePageHeaders(OpenWithVips(file), [file] { return ReadMetadata(file); });
}

std::string WritePng(Page page) {
  CopyIptcToTags(page.metadata);
  const std::string encoded =
      SaveWithVips(page, page.metadata.color_space.icc_profile, ".png[compression=3,filter=paeth]");
  const std::string metadata = EncodeMetadata(page.metadata, GetBounds(page.pixels));
  std::string file = encoded.substr(0, kSignatureSize);
  file.reserve(encoded.size() + metadata.size());
  for (const Chunk& chunk : ParseChunks(encoded)) {
    if (chunk.type != "pHYs") file += chunk.bytes;
    if (chunk.type == "IHDR") file += metadata;
  }
  return file;
}

}  // namespace recon
