#include "server/kernels/cpu/filter.h"

#include <utility>

#include "server/kernels/cpu/blocks.h"

namespace recon::kernels::cpu {
namespace {

constexpr BlockingParams kWinogradBlocking{.height = 24,
                                           .width = 32,
                                           .unit_y = kWinogradTile,
                                           .unit_x = kWinogradTile,
                                           .weight_positions = 64,
                                           .load_channels = 40};
// AMX multiplies 16 positions of a row at a time.
constexpr BlockingParams kDirectBlocking{
    .height = 32, .width = 64, .unit_x = 16, .weight_positions = 4, .load_channels = 20};
constexpr BlockingParams kCopyBlocking{.height = 8, .width = 32, .load_channels = 100};

// Winograd's weights are four times as large. Below this pixel count, reading them takes longer
// than the multiplications that they save.
constexpr int64_t kWinogradMinPixels = 128;
constexpr int64_t kWinogradMinChannels = 16;

}  // namespace

at::Tensor CopyToSink(const CpuContext& context, const Source& source, const Sink& sink) {
  return RunBlocks(sink.height, sink.width, sink.channels(), sink.computes_sums, kCopyBlocking,
                   [&](const Task& task) { context.simd->copy(source, sink, task); });
}

Filter::Filter(CpuContext context, ConvSpec spec) : context_(context), spec_(std::move(spec)) {}

at::Tensor Filter::Forward(Source source, const Sink& sink) const {
  source.resample = spec_.resample;
  if (!spec_.weight.defined()) return CopyToSink(context_, source, sink);
  if (ShouldUseWinograd(Direction::kForward, sink.height * sink.width)) {
    return ConvolveWinograd(Direction::kForward, source, sink);
  }
  if (spec_.resample == Resample::kUp) source.resample = Resample::kNone;  // The stencil upsamples.
  return ConvolveDirect(Direction::kForward, source, sink);
}

at::Tensor Filter::Backward(Source gradient, const Sink& sink) const {
  at::Tensor convolved;
  if (spec_.weight.defined()) {
    const bool use_winograd =
        ShouldUseWinograd(Direction::kBackward, gradient.height * gradient.width);
    const auto convolve = [&](const Sink& to) {
      return use_winograd ? ConvolveWinograd(Direction::kBackward, gradient, to)
                          : ConvolveDirect(Direction::kBackward, gradient, to);
    };
    if (spec_.resample == Resample::kNone || (spec_.resample == Resample::kUp && !use_winograd)) {
      return convolve(sink);
    }
    convolved = context_.AllocateTensor({1, gradient.height, gradient.width, sink.channels()});
    convolve({.parts = {{{convolved.data_ptr(), sink.channels()}}},
              .height = gradient.height,
              .width = gradient.width});
    gradient.parts = {{{convolved.data_ptr(), sink.channels()}}};
  }
  // Nearest-neighbour upsampling and average pooling are adjoint, up to a factor of four.
  if (spec_.resample != Resample::kNone) {
    const bool upsamples = spec_.resample == Resample::kUp;
    gradient.resample = upsamples ? Resample::kDown : Resample::kUp;
    gradient.gain = upsamples ? 4.0F : 0.25F;
  }
  return CopyToSink(context_, gradient, sink);
}

bool Filter::ShouldUseWinograd(Direction direction, int64_t pixel_count) const {
  const int64_t depth = spec_.weight.size(direction == Direction::kForward ? 1 : 0);
  return context_.simd->winograd != nullptr && spec_.weight.size(2) == 3 && spec_.stride == 1 &&
         pixel_count >= kWinogradMinPixels && depth >= kWinogradMinChannels;
}

at::Tensor Filter::ConvolveDirect(Direction direction, const Source& source,
                                  const Sink& sink) const {
  PackedWeights& packed = packed_[static_cast<int>(direction)];
  absl::call_once(packed.direct_once,
                  [&] { packed.direct = PackDirect(context_, spec_, direction); });
  const Stencil& stencil = packed.direct.stencil;
  return RunBlocks(sink.height / stencil.out_step, sink.width / stencil.out_step, sink.channels(),
                   sink.computes_sums, kDirectBlocking,
                   [&](const Task& task) { context_.simd->direct(source, stencil, sink, task); });
}

at::Tensor Filter::ConvolveWinograd(Direction direction, const Source& source,
                                    const Sink& sink) const {
  PackedWeights& packed = packed_[static_cast<int>(direction)];
  absl::call_once(packed.winograd_once,
                  [&] { packed.winograd = PackWinograd(context_, spec_, direction); });
  const void* weights = packed.winograd.const_data_ptr();
  return RunBlocks(sink.height, sink.width, sink.channels(), sink.computes_sums, kWinogradBlocking,
                   [&](const Task& task) {
                     context_.simd->winograd(source, weights, spec_.resample == Resample::kUp, sink,
                                             task);
                   });
}

}  // namespace recon::kernels::cpu
