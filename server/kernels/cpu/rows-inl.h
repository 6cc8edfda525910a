// Loads and stores the pixel rows of a matrix product. All operations fused with a convolution are
// applied here, for both the direct and the Winograd algorithm.
#if defined(RECON_KERNELS_CPU_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_ROWS_INL_H_
#undef RECON_KERNELS_CPU_ROWS_INL_H_
#else
#define RECON_KERNELS_CPU_ROWS_INL_H_
#endif

#include <algorithm>
#include <type_traits>

#include "hwy/highway.h"
#include "server/kernels/cpu/lanes-inl.h"
#include "server/kernels/cpu/simd.h"
#include "server/kernels/cpu/transfer_task.h"
#include "server/kernels/cpu/workspace.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

// `count` pixels of row `y`, starting at column `x`.
struct PixelRun {
  int64_t y;
  int64_t x;
  int64_t count;
  int64_t step = 1;
};

// A TransferTask covers either this many full vectors per pixel, or at most one vector.
inline constexpr int kMaxVectorsPerPixel = 4;

template <int kVectors>
HWY_INLINE auto GetLaneAccessor(const TransferTask& transfer) {
  if constexpr (kVectors == kMaxVectorsPerPixel) {
    return FullLanes();
  } else {
    return PartialLanes{static_cast<size_t>(transfer.channels)};
  }
}

// Splits the channels [begin, end) into one group per TransferTask, and calls body(first, count,
// vectors) for each.
template <class Body>
HWY_INLINE void ForEachChannelGroup(int64_t begin, int64_t end, const Body& body) {
  for (; begin + kMaxVectorsPerPixel * kLanes <= end; begin += kMaxVectorsPerPixel * kLanes) {
    body(begin, kMaxVectorsPerPixel * kLanes, std::integral_constant<int, kMaxVectorsPerPixel>());
  }
  for (; begin < end; begin += kLanes) {
    body(begin, std::min(kLanes, end - begin), std::integral_constant<int, 1>());
  }
}

// Prefetches the pixel `pitch` elements after `pixel`, because rows are processed in order.
template <int kVectors, class T>
HWY_INLINE void PrefetchNextRow(const T* pixel, int64_t pitch) {
  HWY_UNROLL(4)
  for (size_t i = 0; i < kVectors * kLanes; i += 64 / sizeof(T)) PrefetchToL2(pixel + pitch + i);
}

enum class Activation : std::uint8_t { kNone, kAffine, kSilu };

template <class T, class Out, Activation kActivation, bool kPool, int kVectors>
void LoadPixels(TransferTask& transfer, int64_t count) {
  const auto lanes = GetLaneAccessor<kVectors>(transfer);
  const T* from = static_cast<const T*>(transfer.from);
  Out* to = static_cast<Out*>(transfer.to);
  const int64_t from_stride = transfer.from_stride, to_stride = transfer.to_stride,
                pitch = transfer.pitch;
  transfer.from = from + count * from_stride;
  transfer.to = to + count * to_stride;
  const Vec gain = Splat(transfer.gain);
  Vec scale[kVectors], shift[kVectors];
  if constexpr (kActivation != Activation::kNone) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      scale[v] = lanes.Load(transfer.scale + v * kLanes);
      shift[v] = lanes.Load(transfer.shift + v * kLanes);
    }
  }
  for (; count > 0; --count, from += from_stride, to += to_stride) {
    PrefetchNextRow<kVectors>(from, kPool ? 2 * pitch : pitch);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const auto load_activated = [&](int64_t offset) HWY_ATTR {
        Vec u = lanes.Load(from + offset + v * kLanes);
        if constexpr (kActivation != Activation::kNone) u = hn::MulAdd(u, scale[v], shift[v]);
        if constexpr (kActivation == Activation::kSilu) u *= Sigmoid<T>(u);
        return u;
      };
      Vec value = load_activated(0);
      if constexpr (kPool)
        value += load_activated(from_stride / 2) + load_activated(pitch) +
                 load_activated(pitch + from_stride / 2);
      lanes.Store(kPool || kActivation == Activation::kNone ? gain * value : value,
                  to + v * kLanes);
    }
  }
}

template <class T, class Out, bool kPool, int kVectors>
auto SelectLoadFunction(const Source& source) {
  if (source.scale == nullptr) return LoadPixels<T, Out, Activation::kNone, kPool, kVectors>;
  return source.silu ? LoadPixels<T, Out, Activation::kSilu, kPool, kVectors>
                     : LoadPixels<T, Out, Activation::kAffine, kPool, kVectors>;
}

// Passes to `submit` the transfer tasks that copy `run` of `source` to `to`, with `stride` elements
// per pixel, zero-padded to `depth` channels.
template <class T, class Out, class Submit>
void LoadRow(const Source& source, PixelRun run, Out* to, int64_t depth, int64_t stride,
             Submit&& submit) {
  const int64_t begin = std::max<int64_t>(run.x, 0);
  int64_t end = std::min(run.x + run.count, source.GetResampledSize(source.width));
  if (run.y < 0 || run.y >= source.GetResampledSize(source.height)) end = begin;
  const int64_t skip_begin = begin - run.x,
                skip_end = depth > source.channels() ? skip_begin : end - run.x;
  hwy::ZeroBytes(to, skip_begin * stride * sizeof(Out));
  hwy::ZeroBytes(to + skip_end * stride, (run.count - skip_end) * stride * sizeof(Out));

  // Upsampling uses separate tasks for the even and the odd pixels.
  const int upsample_shift = source.resample == Resample::kUp ? 1 : 0,
            downsample_shift = source.resample == Resample::kDown ? 1 : 0;
  for (int64_t x = begin; x < std::min(begin + 1 + upsample_shift, end); ++x) {
    int64_t first = 0;
    for (const Source::Part& part : source.parts) {
      const int64_t pixel = (run.y << downsample_shift >> upsample_shift) * source.width +
                            (x << downsample_shift >> upsample_shift);
      ForEachChannelGroup(0, part.channels, [&](int64_t c, int64_t count, auto vectors) HWY_ATTR {
        submit({.run = downsample_shift == 1 ? SelectLoadFunction<T, Out, true, vectors>(source)
                                             : SelectLoadFunction<T, Out, false, vectors>(source),
                .pixel_count = (end - x + upsample_shift) >> upsample_shift,
                .from = static_cast<const T*>(part.data) + pixel * part.channels + c,
                .to = to + (x - run.x) * stride + first + c,
                .from_stride = part.channels << downsample_shift,
                .to_stride = stride << upsample_shift,
                .pitch = source.width * part.channels,
                .channels = count,
                .scale = OffsetIfNotNull(source.scale, first + c),
                .shift = OffsetIfNotNull(source.shift, first + c),
                .gain = downsample_shift == 1 ? source.gain / 4 : source.gain});
      });
      first += part.channels;
    }
  }
}

enum class Epilogue : std::uint8_t { kBias, kAddend, kNormBackward, kSiluBackward };

template <class T, Epilogue kEpilogue, bool kSums, int kVectors>
void StorePixels(TransferTask& transfer, int64_t count) {
  const auto lanes = GetLaneAccessor<kVectors>(transfer);
  const auto* from = static_cast<const float*>(transfer.from);
  const T* epilogue_input = static_cast<const T*>(transfer.epilogue_input);
  T* to = static_cast<T*>(transfer.to);
  const int64_t from_stride = transfer.from_stride, to_stride = transfer.to_stride,
                pitch = transfer.pitch;
  const auto [sums_data, product_sums_data] = transfer.sums;
  transfer.from = from + count * from_stride;
  transfer.to = to + count * to_stride;
  transfer.epilogue_input = OffsetIfNotNull(epilogue_input, count * to_stride);
  Vec scale[kVectors], shift[kVectors], sum[kVectors], product_sum[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    if constexpr (kEpilogue == Epilogue::kSiluBackward) {
      scale[v] = lanes.Load(transfer.scale + v * kLanes);
    }
    shift[v] = transfer.shift != nullptr ? lanes.Load(transfer.shift + v * kLanes) : Splat(0);
    sum[v] = kSums ? lanes.Load(sums_data + v * kLanes) : Splat(0);
    product_sum[v] = kSums ? lanes.Load(product_sums_data + v * kLanes) : Splat(0);
  }
  for (int64_t offset = 0; count > 0; --count, from += from_stride, offset += to_stride) {
    PrefetchNextRow<kVectors>(to + offset, pitch);
    if constexpr (kEpilogue != Epilogue::kBias)
      PrefetchNextRow<kVectors>(epilogue_input + offset, pitch);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      Vec value = lanes.Load(from + v * kLanes), factor;
      if constexpr (kEpilogue != Epilogue::kBias)
        factor = lanes.Load(epilogue_input + offset + v * kLanes);
      if constexpr (kEpilogue == Epilogue::kBias) factor = value += shift[v];
      if constexpr (kEpilogue == Epilogue::kAddend) factor = value += shift[v] + factor;
      if constexpr (kEpilogue == Epilogue::kSiluBackward) {
        value *= ComputeSiluDerivative<T>(hn::MulAdd(factor, scale[v], shift[v]));
      }
      lanes.Store(value, to + offset + v * kLanes);
      sum[v] += value;
      product_sum[v] = hn::MulAdd(value, factor, product_sum[v]);
    }
  }
  if constexpr (!kSums) return;  // The compiler then removes the accumulation.
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    lanes.Store(sum[v], sums_data + v * kLanes);
    lanes.Store(product_sum[v], product_sums_data + v * kLanes);
  }
}

template <class T, bool kSums, int kVectors>
auto SelectStoreFunction(const Sink& sink, const Sink::Part& part) {
  if (part.addend != nullptr) return StorePixels<T, Epilogue::kAddend, kSums, kVectors>;
  if (part.norm_input == nullptr) return StorePixels<T, Epilogue::kBias, kSums, kVectors>;
  return sink.scale != nullptr ? StorePixels<T, Epilogue::kSiluBackward, kSums, kVectors>
                               : StorePixels<T, Epilogue::kNormBackward, kSums, kVectors>;
}

// Passes to `submit` the transfer tasks that write the channels [begin, end) of `run` to `sink`.
// `from` starts at channel `begin` and has `stride` elements per pixel.
template <class T, class Submit>
void StoreRow(const Sink& sink, PixelRun run, int64_t begin, int64_t end, const float* from,
              int64_t stride, float* sums, Submit&& submit) {
  int64_t first = 0;
  for (const Sink::Part& part : sink.parts) {
    const int64_t origin = (run.y * sink.width + run.x) * part.channels - first;
    const T* epilogue_input =
        static_cast<const T*>(part.addend != nullptr ? part.addend : part.norm_input);
    ForEachChannelGroup(
        std::max(begin, first), std::min(end, first + part.channels),
        [&](int64_t c, int64_t count, auto vectors) HWY_ATTR {
          submit({.run = sums != nullptr ? SelectStoreFunction<T, true, vectors>(sink, part)
                                         : SelectStoreFunction<T, false, vectors>(sink, part),
                  .pixel_count = run.count,
                  .from = from + (c - begin),
                  .to = static_cast<T*>(part.data) + (origin + c),
                  .from_stride = stride,
                  .to_stride = run.step * part.channels,
                  .pitch = run.step * sink.width * part.channels,
                  .channels = count,
                  .epilogue_input = OffsetIfNotNull(epilogue_input, origin + c),
                  .scale = OffsetIfNotNull(sink.scale, c),
                  .shift = OffsetIfNotNull(part.norm_input != nullptr ? sink.shift : sink.bias, c),
                  .sums = {OffsetIfNotNull(sums, c), OffsetIfNotNull(sums, sink.channels() + c)}});
        });
    first += part.channels;
  }
}

template <class T>
void CopyToSink(const Source& source, const Sink& sink, const Task& task) {
  const Rect& block = task.block;
  const int64_t channels = source.channels();
  Scratch scratch;
  auto* row = scratch.Allocate<float>(block.width * channels);
  for (int64_t y = block.y; y < block.y + block.height; ++y) {
    const PixelRun run{y, block.x, block.width};
    LoadRow<T>(source, run, row, channels, channels, RunTransfer);
    StoreRow<T>(sink, run, task.begin, task.end, row + task.begin, channels, task.sums,
                RunTransfer);
  }
}

template <class T>
void RunNormBackward(const NormBackwardTask& task) {
  const auto [a, b, c] = task.coefficients;
  const bool accumulate = task.accumulate;
  for (int64_t pixel = task.begin; pixel < task.end; ++pixel) {
    const T* gradient = static_cast<const T*>(task.gradient) + pixel * task.channels;
    const T* x = static_cast<const T*>(task.x) + pixel * task.channels;
    T* total = static_cast<T*>(task.total) + pixel * task.channels;
    ForEachVector(0, task.channels, [&](int64_t i, auto lanes) HWY_ATTR {
      Vec v = hn::MulAdd(lanes.Load(b + i), lanes.Load(x + i), lanes.Load(c + i));
      v = hn::MulAdd(lanes.Load(a + i), lanes.Load(gradient + i), v);
      lanes.Store(accumulate ? v + lanes.Load(total + i) : v, total + i);
    });
  }
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
