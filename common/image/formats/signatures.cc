#include <algorithm>
#include <array>

#include "common/image/bytes.h"
#include "common/image/formats/formats.h"

namespace recon {
namespace {

using std::string_view_literals::operator""sv;

struct Signature {
  std::string_view pattern;  // '?' matches any byte.
  FileFormat format;
};

constexpr FileFormat kTiff{"TIFF", ReadTiff};
constexpr FileFormat kRaw{"camera raw"};
constexpr FileFormat kNetpbm{"Netpbm"};

// The first matching signature is used.
constexpr auto kSignatures = std::to_array<Signature>({
    {"\x89PNG", {"PNG", ReadPng}},
    {"\xFF\xD8", {"JPEG", ReadJpeg}},
    {"RIFF????WEBP", {"WebP", ReadWebp}},
    {"\x93NUMPY", {".npy", ReadNpy}},
    {"II*\0????CR\2"sv, kRaw},
    {"II*\0"sv, kTiff},
    {"MM\0*"sv, kTiff},
    {"II+\0"sv, kTiff},
    {"MM\0+"sv, kTiff},
    {"????ftyphe", {"HEIC", ReadHeif}},
    {"????ftypavi", {"AVIF", ReadHeif}},
    {"????ftypmif", {"HEIF", ReadHeif}},
    {"????ftypmsf", {"HEIF", ReadHeif}},
    {"????ftypcrx", kRaw},
    {"????ftyp", {"video"}},
    {"FUJIFILMCCD-RAW", kRaw},
    {"IIRO\x08", kRaw},
    {"IIU\0"sv, kRaw},
    {"GIF8?a", {"GIF"}},
    {"BM????\0\0\0\0"sv, {"BMP"}},
    {"\xFF\x0A", {"JPEG XL"}},
    {"\0\0\0\x0CJXL "sv, {"JPEG XL"}},
    {"\0\0\0\x0CjP  "sv, {"JPEG 2000"}},
    {"\xFF\x4F\xFF\x51", {"JPEG 2000"}},
    {"II\xBC", {"JPEG XR"}},
    {"8BPS", {"Photoshop"}},
    {"gimp xcf", {"GIMP"}},
    {"%PDF", {"PDF"}},
    {"<svg", {"SVG"}},
    {"<?xml", {"SVG or other XML"}},
    {"v/1\x01", {"OpenEXR"}},
    {"#?RADIANCE", {"Radiance HDR"}},
    {"SIMPLE  =", {"FITS"}},
    {"qoif", {"QOI"}},
    {"\0\0\1\0?\0"sv, {"Windows icon"}},
    {"P?\n", kNetpbm},
    {"P5 ", kNetpbm},
    {"P6 ", kNetpbm},
    {"PK\3\4", {"ZIP (.npz, .xlsx or other)"}},
});

}  // namespace

std::optional<FileFormat> DetectFormat(std::string_view file) {
  for (const auto& [pattern, format] : kSignatures) {
    const auto matches = [](char expected, char actual) {
      return expected == '?' || expected == actual;
    };
    if (std::ranges::equal(pattern, file.substr(0, pattern.size()), matches)) return format;
  }
  constexpr size_t kDicomPreambleSize = 128;
  if (SliceBytes(file, kDicomPreambleSize).starts_with("DICM")) return FileFormat{"DICOM"};
  return std::nullopt;
}

}  // namespace recon
