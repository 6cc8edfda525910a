// NumPy's single-array file (numpy.lib.format, versions 1 to 3). uint8 and uint16 are normalized by
// their maximum value; booleans, other integers and floats are not scaled.
#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <regex>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/image/formats/formats.h"
#include "common/status.h"

namespace recon {
namespace {

using absl::InvalidArgumentError;

constexpr std::string_view kMagic = "\x93NUMPY";

struct Array {
  std::string type;
  bool column_major = false;
  std::vector<int64_t> shape;
  std::string_view data;
};

absl::StatusOr<Array> ParseArray(std::string_view bytes) {
  constexpr size_t kMaxHeaderSize = 1024;
  const size_t start = bytes.size() > 6 && bytes[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  if (bytes.size() >= start) std::memcpy(&length, bytes.data() + 8, start - 8);
  if (bytes.size() < start + length) return InvalidArgumentError("the .npy file is truncated");
  const std::string header(bytes.substr(start, std::min<size_t>(length, kMaxHeaderSize)));
  std::smatch type, shape;
  if (!std::regex_search(header, type, std::regex("'descr': *'([^']*)'")) ||
      !std::regex_search(header, shape, std::regex(R"('shape': *\(([0-9, ]*)\))"))) {
    return InvalidArgumentError("the .npy file does not hold a plain array of numbers");
  }
  Array array{.type = type[1],
              .column_major = std::regex_search(header, std::regex("'fortran_order': *True")),
              .data = bytes.substr(start + length)};
  for (const std::string_view side : absl::StrSplit(shape.str(1), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(side, &array.shape.emplace_back())) array.shape.back() = INT64_MAX;
  }
  return array;
}

// Sizes and strides of the row, column and channel axes, in elements.
struct Layout {
  std::array<int64_t, 3> sizes, strides;
};

absl::StatusOr<Layout> ComputeLayout(const Array& array) {
  std::vector<int64_t> shape = array.shape;
  // Axes of size 1 do not change the order of values, so (1, 1, H, W) is a single channel.
  while (shape.size() > 2 && shape.front() == 1) shape.erase(shape.begin());
  while (shape.size() > 2 && shape.back() == 1) shape.pop_back();
  if (shape.size() == 2) shape.push_back(1);
  const auto is_channel_count = [](int64_t channels) { return channels >= 1 && channels <= 4; };
  if (shape.size() != 3 || !(is_channel_count(shape[2]) || is_channel_count(shape[0]))) {
    return InvalidArgumentError(
        absl::StrFormat("has shape (%s); (H, W), (H, W, C) or (C, H, W) with C up to 4 is accepted",
                        absl::StrJoin(array.shape, ", ")));
  }
  const size_t height_axis = is_channel_count(shape[2]) ? 0 : 1;
  RETURN_IF_ERROR(CheckImageSize(shape[height_axis], shape[height_axis + 1]));
  Layout layout{{shape[0], shape[1], shape[2]}, {shape[1] * shape[2], shape[2], 1}};
  if (array.column_major) layout.strides = {1, shape[0], shape[0] * shape[1]};
  std::ranges::rotate(layout.sizes, layout.sizes.begin() + height_axis);
  std::ranges::rotate(layout.strides, layout.strides.begin() + height_axis);
  return layout;
}

template <class Stored, class Value = float, VipsBandFormat kFormat = VIPS_FORMAT_FLOAT>
absl::StatusOr<VImage> GatherPixels(std::string_view data, const Layout& layout) {
  const auto [height, width, channels] = layout.sizes;
  if (data.size() < height * width * channels * sizeof(Stored)) {
    return InvalidArgumentError("the .npy file is truncated");
  }
  std::vector<Value> values;
  values.reserve(height * width * channels);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t index = y * layout.strides[0] + x * layout.strides[1] + c * layout.strides[2];
        Stored stored;
        std::memcpy(&stored, data.data() + index * sizeof(Stored), sizeof(Stored));
        values.push_back(static_cast<Value>(stored));
      }
    }
  }
  return VImage::new_from_memory_copy(values.data(), values.size() * sizeof(Value),
                                      static_cast<int>(width), static_cast<int>(height),
                                      static_cast<int>(channels), kFormat);
}

}  // namespace

PageHeaders ReadNpy(std::string_view file) {
  ASSIGN_OR_RETURN(const Array array, ParseArray(file));
  const std::map<std::string, decltype(&GatherPixels<float>)> readers = {
      {"<f2", GatherPixels<_Float16>},
      {"<f4", GatherPixels<float>},
      {"<f8", GatherPixels<double>},
      {"<i4", GatherPixels<int32_t>},
      {"<i8", GatherPixels<int64_t>},
      {"|b1", GatherPixels<uint8_t>},
      {"|u1", GatherPixels<uint8_t, uint8_t, VIPS_FORMAT_UCHAR>},
      {"<u2", GatherPixels<uint16_t, uint16_t, VIPS_FORMAT_USHORT>}};
  if (!readers.contains(array.type)) {
    return InvalidArgumentError(absl::StrFormat(
        "has dtype \"%s\"; little-endian floats, bool, uint8, uint16, int32 and int64 are accepted",
        absl::CHexEscape(array.type.substr(0, 20))));
  }
  ASSIGN_OR_RETURN(const Layout layout, ComputeLayout(array));
  const auto decode = [=, read = readers.at(array.type)]() -> absl::StatusOr<Page> {
    ASSIGN_OR_RETURN(const VImage pixels, read(array.data, layout));
    return Page{.pixels = pixels, .is_array = true};
  };
  const auto [height, width, channels] = layout.sizes;
  return std::vector<PageHeader>{{height, width, channels * int64_t{sizeof(float)}, decode}};
}

std::string WriteNpy(const VImage& pixels) {
  // Version 1.0, and a header of 118 bytes, which puts the values at 128.
  std::string file = absl::StrFormat(
      "%s\x01%cv%c%-117s\n", kMagic, 0, 0,
      absl::StrFormat("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d%s), }",
                      pixels.height(), pixels.width(),
                      pixels.bands() == 1 ? "" : absl::StrCat(", ", pixels.bands())));
  std::vector<float> values;
  WriteTo(values, pixels);
  file.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  return file;
}

}  // namespace recon
