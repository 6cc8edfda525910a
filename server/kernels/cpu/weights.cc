#include "server/kernels/cpu/weights.h"

#include <algorithm>
#include <map>

namespace recon::kernels::cpu {
namespace {

using Offset = Stencil::Offset;

// phase -> tap -> [Cin, Cout]
using Taps = std::map<Offset, std::map<Offset, at::Tensor>>;

// [k, k, Cin, Cout]
at::Tensor GetTapMatrices(const ConvSpec& spec) { return spec.weight.permute({2, 3, 1, 0}); }

Taps ComputeForwardTaps(const ConvSpec& spec) {
  const at::Tensor matrices = GetTapMatrices(spec);
  const int64_t size = matrices.size(0), pad = spec.pad_one_side ? 0 : size / 2;
  const int upsample_shift = spec.resample == Resample::kUp ? 1 : 0;
  Taps taps;
  for (int64_t phase = 0; phase < (upsample_shift == 1 ? 4 : 1); ++phase) {
    const Offset p{phase / 2, phase % 2};
    for (int64_t y = 0; y < size; ++y) {
      for (int64_t x = 0; x < size; ++x) {
        at::Tensor& sum =
            taps[p][{(p.y + y - pad) >> upsample_shift, (p.x + x - pad) >> upsample_shift}];
        sum = sum.defined() ? sum + matrices[y][x] : matrices[y][x];
      }
    }
  }
  return taps;
}

// out[out_step i + p] reads in[in_step i + d]. With d = in_step q + r and j = i + q, the
// transpose has in[in_step j + r] read out[out_step j + p - out_step q].
Taps TransposeTaps(const Taps& taps, int64_t in_step, int64_t out_step) {
  Taps transposed;
  for (const auto& [p, phase] : taps) {
    for (const auto& [d, matrix] : phase) {
      const Offset r{(d.y + in_step) % in_step, (d.x + in_step) % in_step};
      const Offset q{(d.y - r.y) / in_step, (d.x - r.x) / in_step};
      transposed[r][{p.y - out_step * q.y, p.x - out_step * q.x}] = matrix.t();
    }
  }
  return transposed;
}

}  // namespace

DirectWeights PackDirect(const CpuContext& context, const ConvSpec& spec, Direction direction) {
  DirectWeights packed;
  Stencil& stencil = packed.stencil;
  stencil.in_step = spec.stride;
  stencil.out_step = spec.resample == Resample::kUp ? 2 : 1;
  Taps taps = ComputeForwardTaps(spec);
  if (direction == Direction::kBackward) {
    taps = TransposeTaps(taps, stencil.in_step, stencil.out_step);
    std::swap(stencil.in_step, stencil.out_step);
  }
  for (const auto& [offset, phase_taps] : taps) {
    Stencil::Phase& phase = stencil.phases.emplace_back(offset);
    const at::Tensor& first_weights = phase_taps.begin()->second;
    const int64_t depth = RoundUp(first_weights.size(0), context.simd->depth_multiple);
    const at::Tensor matrix = at::zeros({std::ssize(phase_taps), depth, first_weights.size(1)});
    for (const auto& [tap, weights] : phase_taps) {
      matrix[std::ssize(phase.taps)].narrow(0, 0, weights.size(0)).copy_(weights);
      phase.taps.push_back(tap);
      stencil.padding_before = std::max({stencil.padding_before, -tap.y, -tap.x});
      stencil.padding_after = std::max({stencil.padding_after, tap.y, tap.x});
    }
    packed.storage.push_back(context.PackMatrices(matrix.flatten(0, 1).unsqueeze(0)));
    phase.weights = packed.storage.back().const_data_ptr();
  }
  return packed;
}

at::Tensor PackWinograd(const CpuContext& context, const ConvSpec& spec, Direction direction) {
  const at::Tensor g = at::tensor({6, 0, 0, -4, -4, -4, -4, 4, -4, 1, 2, 4, 1, -2, 4, 0, 0, 24})
                           .view({6, 3})
                           .to(at::kDouble) /
                       24;
  at::Tensor transform = at::kron(g, g).to(at::kFloat);
  at::Tensor matrices = GetTapMatrices(spec);
  if (direction == Direction::kBackward) {
    matrices = matrices.transpose(2, 3);
    transform = transform.flip(1);
  }
  at::Tensor points =
      context.AllocateTensor({kWinogradPoints, matrices.size(2) * matrices.size(3)});
  at::mm_out(points, transform, matrices.contiguous().view({9, -1}));
  return context.PackMatrices(points.view({kWinogradPoints, matrices.size(2), matrices.size(3)}));
}

}  // namespace recon::kernels::cpu
