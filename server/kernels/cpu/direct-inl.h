// Direct convolution: one matrix product over all taps, read in place from a ring buffer of padded
// rows. The block is processed in horizontal bands. While one panel of one band is multiplied, the
// previous panel's results are stored and the next band is loaded.
#if defined(RECON_KERNELS_CPU_DIRECT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RECON_KERNELS_CPU_DIRECT_INL_H_
#undef RECON_KERNELS_CPU_DIRECT_INL_H_
#else
#define RECON_KERNELS_CPU_DIRECT_INL_H_
#endif

#include <algorithm>
#include <vector>

#include "hwy/highway.h"
#include "server/kernels/cpu/gemm-inl.h"
#include "server/kernels/cpu/rows-inl.h"
#include "server/kernels/cpu/simd.h"
#include "server/kernels/cpu/transfer_task.h"
#include "server/kernels/cpu/workspace.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {

template <class T, class P>
void ConvolveDirect(const Source& source, const Stencil& stencil, const Sink& sink,
                    const Task& task) {
  // A band amortizes one pass over the weights. Two bands share the L2 cache with one panel.
  constexpr int64_t kBandPixels = 256;
  const Rect& block = task.block;
  const int64_t line_rows = RoundUp(block.width, Gemm<P>::kRowMultiple);
  const int64_t band_height = std::min(block.height, RoundUp(CeilDiv(kBandPixels, line_rows), 2));
  const int64_t step = stencil.in_step, halo = stencil.padding_before + stencil.padding_after + 1;
  const auto get_input_extent = [&](int64_t positions) { return step * (positions - 1) + halo; };
  const int64_t depth = ComputePaddedDepth<P>(source.channels());
  const int64_t stride = ComputeRowStride<P>(depth), pitch = get_input_extent(block.width) * stride;
  const int64_t ring_rows = get_input_extent(std::min(2 * band_height, block.height));

  Scratch scratch;
  P* ring = scratch.Allocate<P>(ring_rows * pitch + step * Gemm<P>::kRowMultiple * stride);
  auto* products = scratch.Allocate<float>(band_height * line_rows * kPanelWidth);
  auto* previous_products = scratch.Allocate<float>(band_height * line_rows * kPanelWidth);
  const auto get_ring_row = [&](int64_t y) { return ring + y % ring_rows * pitch; };

  PendingTransfers transfers;
  int64_t loaded_row_count = 0;
  const auto load_until = [&](int64_t line) HWY_ATTR {
    for (; loaded_row_count < get_input_extent(std::min(line, block.height)); ++loaded_row_count) {
      const PixelRun run{step * block.y + loaded_row_count - stencil.padding_before,
                         step * block.x - stencil.padding_before, get_input_extent(block.width)};
      if constexpr (std::is_same_v<T, P>) {
        LoadRow<T>(source, run, get_ring_row(loaded_row_count), depth, stride, transfers.loads);
      } else {
        const int64_t channels = source.channels();
        Scratch row_scratch;
        auto* values = row_scratch.Allocate<float>(run.count * channels);
        LoadRow<T>(source, run, values, channels, channels, RunTransfer);
        Gemm<P>::PackLeft({values, run.count, channels, channels}, get_ring_row(loaded_row_count),
                          stride);
      }
    }
  };

  std::vector<const P*> starts;
  load_until(band_height);
  for (int64_t top = 0; top < block.height; top += band_height) {
    const int64_t bottom = std::min(top + band_height, block.height);
    transfers.loads.Finish();
    load_until(bottom + band_height);
    for (const Stencil::Phase& phase : stencil.phases) {
      starts.clear();
      for (int64_t y = top; y < bottom; ++y) {
        for (const Stencil::Offset& tap : phase.taps) {
          starts.push_back(get_ring_row(step * y + tap.y + stencil.padding_before) +
                           (tap.x + stencil.padding_before) * stride);
        }
      }
      const LeftOperand<P> rows{starts.data(), depth,        block.width,
                                step * stride, bottom - top, std::ssize(phase.taps)};
      const auto get_panel = [&](const Stencil::Phase& panel_phase, int64_t first) {
        return static_cast<const P*>(panel_phase.weights) +
               first / kPanelWidth * ComputePanelSize<P>(std::ssize(panel_phase.taps) * depth);
      };
      const Stencil::Phase& next_phase =
          &phase == &stencil.phases.back() ? stencil.phases.front() : (&phase)[1];
      for (int64_t first = task.begin; first < task.end; first += kPanelWidth) {
        const int64_t last = std::min(first + kPanelWidth, task.end);
        const P* next_panel =
            last < task.end ? get_panel(phase, last) : get_panel(next_phase, task.begin);
        Gemm<P>::Multiply(rows, {get_panel(phase, first), last - first, next_panel}, {products},
                          transfers);
        transfers.stores.Finish();
        std::swap(products, previous_products);
        for (int64_t y = top; y < bottom; ++y) {
          const PixelRun run{stencil.out_step * (block.y + y) + phase.offset.y,
                             stencil.out_step * block.x + phase.offset.x, block.width,
                             stencil.out_step};
          StoreRow<T>(sink, run, first, last,
                      previous_products + (y - top) * line_rows * kPanelWidth, kPanelWidth,
                      task.sums, transfers.stores);
        }
      }
    }
  }
  transfers.stores.Finish();
}

}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
