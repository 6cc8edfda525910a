// Builds and reads image files in tests. Tensors are [C, H, W], with alpha last if C is 2 or 4.
#pragma once

#include <ATen/ATen.h>

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/image/bytes.h"
#include "common/image/image.h"
#include "common/image/metadata/tiff_directory.h"
#include "common/image/metadata/tiff_tags.h"
#include "common/status.h"
#include "tests/support/value_or_throw.h"

namespace recon {

// Returns the first page.
inline absl::StatusOr<Image> DecodeImage(std::string_view file) {
  ASSIGN_OR_RETURN(const std::vector<Image> pages, Image::DecodePages(file));
  return pages[0];
}

template <class T>
std::string EncodeNpy(const std::string& type, const std::string& shape,
                      const std::vector<T>& values, const char* fortran_order = "False") {
  const std::string header = absl::StrFormat(
      "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", type, fortran_order, shape);
  return std::string("\x93NUMPY\x01\0", 8) + EncodeLittleEndian(header.size(), 2) + header +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

inline std::string GetInterleavedBytes(const at::Tensor& values) {
  const at::Tensor interleaved = values.permute({1, 2, 0}).contiguous();
  return {static_cast<const char*>(interleaved.data_ptr()), interleaved.nbytes()};
}

// `values` is uint8, uint16 or float, and more than one pixel high.
inline std::string EncodeNpy(const at::Tensor& values) {
  const char* integer_type = values.scalar_type() == at::kByte ? "|u1" : "<u2";
  return EncodeNpy<char>(values.is_floating_point() ? "<f4" : integer_type,
                         absl::StrCat(values.size(1), ", ", values.size(2), ", ", values.size(0)),
                         {}) +
         GetInterleavedBytes(values);
}

inline Image MakeImage(const at::Tensor& values) {
  return GetValueOrThrow(DecodeImage(EncodeNpy(values)));
}

inline at::Tensor ReadTensor(const Image& image) {
  const Pixels pixels = image.Read(image.bounds());
  return at::tensor(pixels.values)
      .view({pixels.height, pixels.width, pixels.channels})
      .permute({2, 0, 1});
}

inline TiffField MakeShort(uint64_t value) {
  return TiffField::FromInteger(TiffField::Type::kShort, value);
}
inline TiffField MakeLong(uint64_t value) {
  return TiffField::FromInteger(TiffField::Type::kLong, value);
}

// Appends `values` as one uncompressed strip, and returns `fields` with those that describe it.
inline TiffDirectory AppendStrip(TiffWriter& writer, const at::Tensor& values,
                                 TiffDirectory fields = {}) {
  constexpr uint16_t kRowsPerStrip = 278;
  constexpr uint16_t kSampleFormat = 339;
  const std::string strip = GetInterleavedBytes(values);
  fields.insert({{tags::kImageWidth, MakeLong(values.size(2))},
                 {tags::kImageLength, MakeLong(values.size(1))},
                 {tags::kBitsPerSample, MakeShort(8 * values.element_size())},
                 {tags::kPhotometric, MakeShort(values.size(0) < 3 ? 1 : 2)},
                 {tags::kStripOffsets, MakeLong(writer.AppendData(strip))},
                 {tags::kSamplesPerPixel, MakeShort(values.size(0))},
                 {kRowsPerStrip, MakeLong(values.size(1))},
                 {tags::kStripByteCounts, MakeLong(strip.size())},
                 {kSampleFormat, MakeShort(values.is_floating_point() ? 3 : 1)}});
  return fields;
}

// Every page gets `fields`.
inline std::string EncodeTiff(const std::vector<at::Tensor>& pages,
                              const TiffDirectory& fields = {}) {
  TiffWriter writer;
  for (const at::Tensor& page : pages) writer.AppendPage(AppendStrip(writer, page, fields));
  return std::move(writer).Finish();
}

// Returns `jpeg` with a segment after its start marker.
inline std::string AddJpegSegment(std::string jpeg, uint8_t marker, const std::string& data) {
  return jpeg.insert(
      2, "\xFF" + EncodeBigEndian(marker, 1) + EncodeBigEndian(data.size() + 2, 2) + data);
}

}  // namespace recon
