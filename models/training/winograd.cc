// A 3x3 convolution and its weight gradient by Winograd's F(4x4, 3x3), for training on a CPU.
// winograd.py compiles and calls it. Feature maps are fp32 [N, H, W, C], with C a multiple of 16.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace {

using Vector [[gnu::vector_size(32), gnu::aligned(4), gnu::may_alias]] = float;
constexpr int64_t kLaneCount = 8;
constexpr int64_t kPanelWidth = 16;  // In channels.
constexpr int64_t kPointCount = 36;
constexpr int64_t kChunkTileCount = 48;
constexpr int64_t kPanelSize = kChunkTileCount * kPanelWidth;

Vector& AsVector(float* address) { return *reinterpret_cast<Vector*>(address); }
Vector Load(const float* address) { return *reinterpret_cast<const Vector*>(address); }

// B^T d
constexpr auto kTransformInput = [](const std::array<Vector, 6>& d) {
  const Vector a = d[4] - 4 * d[2];
  const Vector b = d[3] - 4 * d[1];
  const Vector c = d[4] - d[2];
  const Vector e = 2 * (d[3] - d[1]);
  return std::array<Vector, 6>{4 * d[0] - 5 * d[2] + d[4], a + b, a - b, c + e, c - e,
                               4 * d[1] - 5 * d[3] + d[5]};
};
// A^T m
constexpr auto kTransformOutput = [](const std::array<Vector, 6>& m) {
  const Vector a = m[1] + m[2];
  const Vector b = m[1] - m[2];
  const Vector c = m[3] + m[4];
  const Vector d = m[3] - m[4];
  return std::array<Vector, 4>{m[0] + a + c, b + 2 * d, a + 4 * c, b + 8 * d + m[5]};
};
// A y
constexpr auto kTransformGradient = [](const std::array<Vector, 4>& y) {
  const Vector a = y[0] + y[2];
  const Vector b = y[1] + y[3];
  const Vector c = y[0] + 4 * y[2];
  const Vector d = 2 * y[1] + 8 * y[3];
  return std::array<Vector, 6>{y[0], a + b, a - b, c + d, c - d, y[3]};
};

// Applies `transform` along both axes of a square tile.
template <int InputSide, int OutputSide>
[[gnu::flatten]] void TransformTile(auto transform, auto load, auto store) {
  std::array<std::array<Vector, InputSide>, OutputSide> transposed;
#pragma GCC unroll 6
  for (int i = 0; i < InputSide; ++i) {
    std::array<Vector, InputSide> row;
#pragma GCC unroll 6
    for (int j = 0; j < InputSide; ++j) row[j] = load(i, j);
    const auto transformed = transform(row);
#pragma GCC unroll 6
    for (int j = 0; j < OutputSide; ++j) transposed[j][i] = transformed[j];
  }
#pragma GCC unroll 6
  for (int j = 0; j < OutputSide; ++j) {
    const auto transformed = transform(transposed[j]);
#pragma GCC unroll 6
    for (int i = 0; i < OutputSide; ++i) store(i, j, transformed[i]);
  }
}

struct FeatureMap {
  int64_t CountChunks() const {
    return (count * height * width / 16 + kChunkTileCount - 1) / kChunkTileCount;
  }
  // Returns the addresses of a square around a 4x4 tile, with `outside` for pixels outside the map.
  template <int Side>
  auto LocateTile(int64_t tile, float* outside) const {
    const int64_t image = tile / (height * width / 16);
    const int64_t top = tile / (width / 4) % (height / 4) * 4 - (Side - 4) / 2;
    const int64_t left = tile % (width / 4) * 4 - (Side - 4) / 2;
    std::array<std::array<float*, Side>, Side> addresses;
    for (int64_t y = top; y < top + Side; ++y) {
      for (int64_t x = left; x < left + Side; ++x) {
        const bool is_inside = image < count && y >= 0 && y < height && x >= 0 && x < width;
        addresses[y - top][x - left] =
            is_inside ? values + ((image * height + y) * width + x) * channels : outside;
      }
    }
    return addresses;
  }

  float* values;
  int64_t count;
  int64_t height;  // A multiple of 4, like the width.
  int64_t width;
  int64_t channels;
};

// The transformed tiles of one chunk: [point, panel, tile, channel in the panel].
class Chunk {
 public:
  // The extra cache line puts the points in different cache sets.
  explicit Chunk(int64_t channels)
      : point_size_(channels * kChunkTileCount + kPanelWidth),
        values_(kPointCount * point_size_ + kPanelWidth),
        outside_(channels) {}

  float* Locate(int64_t point, int64_t tile, int64_t channel) {
    const auto misalignment = reinterpret_cast<uintptr_t>(values_.data()) / sizeof(float);
    return values_.data() + -misalignment % kPanelWidth + point * point_size_ +
           channel / kPanelWidth * kPanelSize + tile * kPanelWidth + channel % kPanelWidth;
  }

  template <int Side>
  void Read(const FeatureMap& map, int64_t index, auto transform) {
    for (int64_t tile = 0; tile < kChunkTileCount; ++tile) {
      const auto pixels = map.LocateTile<Side>(index * kChunkTileCount + tile, outside_.data());
      for (int64_t c = 0; c < map.channels; c += kLaneCount) {
        float* const first = Locate(0, tile, c);
        TransformTile<Side, 6>(
            transform, [&](int i, int j) { return Load(pixels[i][j] + c); },
            [&, stride = point_size_](int i, int j, Vector v) {
              AsVector(first + (6 * i + j) * stride) = v;
            });
      }
    }
  }

  void Write(const FeatureMap& map, int64_t index) {
    for (int64_t tile = 0; tile < kChunkTileCount; ++tile) {
      const auto pixels = map.LocateTile<4>(index * kChunkTileCount + tile, outside_.data());
      for (int64_t c = 0; c < map.channels; c += kLaneCount) {
        const float* const first = Locate(0, tile, c);
        TransformTile<6, 4>(
            kTransformOutput,
            [&, stride = point_size_](int i, int j) { return Load(first + (6 * i + j) * stride); },
            [&](int i, int j, Vector v) { AsVector(pixels[i][j] + c) = v; });
      }
    }
  }

 private:
  int64_t point_size_;
  std::vector<float> values_;
  std::vector<float> outside_;
};

// Multiplies RowCount rows of `a` by the [depth, 16] panel `b`, into the [RowCount, 16] panel `c`.
// With IsGradient, the rows are channels of a chunk and the product is added; otherwise they are
// tiles.
template <int RowCount, bool IsGradient>
void MultiplyPanel(const float* a, const float* b, int64_t depth, float* c) {
  std::array<std::array<Vector, 2>, RowCount> sums{};
  for (int64_t k = 0; k < depth; k += kPanelWidth) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kPanelWidth; ++j, b += kPanelWidth) {
      const Vector low = Load(b);
      const Vector high = Load(b + kLaneCount);
#pragma GCC unroll 6
      for (int i = 0; i < RowCount; ++i) {
        const float factor = IsGradient ? a[j * kPanelWidth + i] : a[i * kPanelWidth + j];
        sums[i][0] += factor * low;
        sums[i][1] += factor * high;
      }
    }
    a += IsGradient ? kPanelWidth * kPanelWidth : kPanelSize;
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * RowCount; ++i, c += kLaneCount) {
    AsVector(c) = IsGradient ? Load(c) + sums[i / 2][i % 2] : sums[i / 2][i % 2];
  }
}

}  // namespace

// `filter` is the transformed weight: [36, y.channels / 16, x.channels, 16].
extern "C" void Convolve(const FeatureMap& x, const float* filter, const FeatureMap& y) {
#pragma omp parallel
  {
    Chunk input(x.channels);
    Chunk output(y.channels);
#pragma omp for schedule(dynamic)
    for (int64_t index = 0; index < x.CountChunks(); ++index) {
      input.Read<6>(x, index, kTransformInput);
      const float* panel = filter;
      for (int64_t point = 0; point < kPointCount; ++point) {
        for (int64_t c = 0; c < y.channels; c += kPanelWidth, panel += x.channels * kPanelWidth) {
          for (int64_t tile = 0; tile < kChunkTileCount; tile += 6) {
            MultiplyPanel<6, false>(input.Locate(point, tile, 0), panel, x.channels,
                                    output.Locate(point, tile, c));
          }
        }
      }
      output.Write(y, index);
    }
  }
}

// Adds the gradient of Convolve's `filter` to `sums`, which is `thread_count` such arrays.
extern "C" void AddFilterGradient(const FeatureMap& x, const FeatureMap& y_gradient, float* sums,
                                  int64_t thread_count) {
#pragma omp parallel for
  for (int64_t thread = 0; thread < thread_count; ++thread) {
    Chunk input(x.channels);
    Chunk output(y_gradient.channels);
    for (int64_t index = thread; index < x.CountChunks(); index += thread_count) {
      input.Read<6>(x, index, kTransformInput);
      output.Read<4>(y_gradient, index, kTransformGradient);
      float* sum = sums + thread * kPointCount * x.channels * y_gradient.channels;
      for (int64_t point = 0; point < kPointCount; ++point) {
        for (int64_t c = 0; c < y_gradient.channels; c += kPanelWidth) {
          const float* const b = output.Locate(point, 0, c);
          for (int64_t i = 0; i < x.channels; i += kPanelWidth, sum += kPanelWidth * kPanelWidth) {
            const float* const a = input.Locate(point, 0, i);
            MultiplyPanel<6, true>(a, b, kChunkTileCount, sum);
            MultiplyPanel<5, true>(a + 6, b, kChunkTileCount, sum + 6 * kPanelWidth);
            MultiplyPanel<5, true>(a + 11, b, kChunkTileCount, sum + 11 * kPanelWidth);
          }
        }
      }
    }
  }
}
