#include "server/kernels/cpu/conv.h"

#include <algorithm>
#include <utility>

#include "server/kernels/cpu/filter.h"
#include "server/kernels/cpu/norm.h"

namespace recon::kernels::cpu {
namespace {

class CpuConv final : public Conv {
 public:
  CpuConv(CpuContext context, ConvSpec spec)
      : context_(context), spec_(std::move(spec)), filter_(context, spec_) {}

  Features Forward(const ConvInput& input) const override {
    Source source = MakeSource(input.sources);
    const at::Tensor out = context_.AllocateTensor(ComputeOutputShape(source));
    TORCH_CHECK(!input.residual.defined() || input.residual.sizes() == out.sizes());
    std::optional<FoldedNorm> norm;
    if (spec_.norm) {
      norm.emplace(*spec_.norm, CompleteMoments(input));
      source.scale = norm->scale();
      source.shift = norm->shift();
      source.silu = spec_.norm->silu;
    }
    at::Tensor bias = spec_.bias;
    if (input.bias.defined()) bias = bias.defined() ? bias + input.bias : input.bias;
    const Sink sink{.parts = {{{out.data_ptr(), out.size(3), context_.GetMapData(input.residual)}}},
                    .height = out.size(1),
                    .width = out.size(2),
                    .bias = bias.defined() ? bias.const_data_ptr<float>() : nullptr,
                    .computes_sums = spec_.computes_moments};
    return {.values = out, .moments = filter_.Forward(source, sink)};
  }

  std::vector<at::Tensor> Backward(const ConvInput& input, const at::Tensor& gradient,
                                   std::vector<at::Tensor> totals) const override {
    const Source x = MakeSource(input.sources),
                 gradient_source = MakeSource({{.values = gradient}});
    TORCH_CHECK(gradient.sizes() == at::IntArrayRef(ComputeOutputShape(x)));
    if (spec_.norm)
      return BackwardThroughNorm(*spec_.norm, input, gradient_source, std::move(totals));

    Sink sink{.height = x.height, .width = x.width};
    for (size_t i = 0; i < totals.size(); ++i) {
      const void* addend = context_.GetMapData(totals[i]);
      if (addend == nullptr) totals[i] = context_.AllocateTensor(input.sources[i].values.sizes());
      sink.parts[i] = {totals[i].data_ptr(), x.parts[i].channels, addend};
    }
    filter_.Backward(gradient_source, sink);
    return totals;
  }

 private:
  Source MakeSource(const std::vector<Features>& maps) const {
    Source source{.height = maps[0].values.size(1), .width = maps[0].values.size(2)};
    for (size_t i = 0; i < maps.size(); ++i) {
      const at::Tensor& map = maps[i].values;
      TORCH_CHECK(map.size(1) == source.height && map.size(2) == source.width);
      source.parts.at(i) = {context_.GetMapData(map), map.size(3)};
    }
    return source;
  }

  // Returns `input` with the moments that the norm needs and its sources lack.
  ConvInput CompleteMoments(ConvInput input) const {
    for (Features& source : input.sources) {
      if (spec_.norm && spec_.norm->uses_statistics && !source.moments.defined()) {
        source = CpuConv(context_, {}).Forward({.sources = {source}});
      }
    }
    return input;
  }

  std::array<int64_t, 4> ComputeOutputShape(Source source) const {
    const bool has_weight = spec_.weight.defined();
    TORCH_CHECK(!has_weight || spec_.weight.size(1) == source.channels());
    const bool downsamples = spec_.stride == 2 || spec_.resample == Resample::kDown;
    TORCH_CHECK(!downsamples || (source.height % 2 == 0 && source.width % 2 == 0));
    source.resample = spec_.resample;
    return {1, source.GetResampledSize(source.height) / spec_.stride,
            source.GetResampledSize(source.width) / spec_.stride,
            has_weight ? spec_.weight.size(0) : source.channels()};
  }

  // The norm's gradient needs sums over the entire feature map, so a second pass completes it.
  std::vector<at::Tensor> BackwardThroughNorm(const GroupNorm& spec, const ConvInput& input,
                                              const Source& gradient,
                                              std::vector<at::Tensor> totals) const {
    const FoldedNorm norm(spec, CompleteMoments(input));
    const Source x = MakeSource(input.sources);
    Sink sink{.height = x.height,
              .width = x.width,
              .scale = spec.silu ? norm.scale() : nullptr,
              .shift = norm.shift(),
              .computes_sums = spec.uses_statistics};
    std::array<at::Tensor, 2> norm_gradients;
    for (size_t i = 0; i < totals.size(); ++i) {
      norm_gradients[i] = context_.AllocateTensor(input.sources[i].values.sizes());
      sink.parts[i] = {norm_gradients[i].data_ptr(), x.parts[i].channels, nullptr, x.parts[i].data};
    }
    const auto [a, b, c] = norm.Backward(filter_.Backward(gradient, sink));

    int64_t first = 0;
    for (size_t i = 0; i < totals.size(); ++i) {
      const bool accumulate = totals[i].defined();
      if (!accumulate) totals[i] = norm_gradients[i];
      const NormBackwardTask base_task{.gradient = sink.parts[i].data,
                                       .x = x.parts[i].data,
                                       .total = context_.GetMapData(totals[i]),
                                       .accumulate = accumulate,
                                       .coefficients = {&a[first], &b[first], &c[first]},
                                       .channels = x.parts[i].channels};
      constexpr int64_t kPixelsPerTask = 256;
      const int64_t pixels = x.height * x.width;
      RunTasks(CeilDiv(pixels, kPixelsPerTask), [&](int64_t index) {
        NormBackwardTask task = base_task;
        task.begin = index * kPixelsPerTask;
        task.end = std::min(pixels, task.begin + kPixelsPerTask);
        context_.simd->norm_backward(task);
      });
      first += base_task.channels;
    }
    return totals;
  }

  CpuContext context_;
  ConvSpec spec_;
  Filter filter_;
};

}  // namespace

std::unique_ptr<Conv> MakeConv(CpuContext context, ConvSpec spec) {
  return std::make_unique<CpuConv>(context, std::move(spec));
}

}  // namespace recon::kernels::cpu
