#include "server/kernels/cuda/conv.h"

#include <c10/cuda/CUDAException.h>

#include <optional>
#include <utility>
#include <vector>

#include "server/kernels/cuda/device.h"
#include "server/kernels/cuda/filter.h"

namespace recon::kernels::cuda {
namespace {

int GetSide(const at::Tensor& map, int64_t axis) { return static_cast<int>(map.size(axis)); }

Rows MakeRows(const at::Tensor& rows, int batch, int columns) {
  if (!rows.defined()) return {};
  TORCH_CHECK(rows.is_cuda() && rows.size(0) == batch && rows.size(1) == columns &&
              rows.stride(1) == 1);
  return {rows.data_ptr<float>(), rows.stride(0)};
}

// Returns an Input that reads `sources` without a norm or activation.
Input MakeInput(const std::vector<Features>& sources) {
  const at::Tensor& first = sources.at(0).values;
  Input input{.batch = GetSide(first, 0), .height = GetSide(first, 1), .width = GetSide(first, 2)};
  TORCH_CHECK(sources.size() <= std::size(input.sources));
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto& [values, moments] = sources[i];
    TORCH_CHECK(values.sizes().slice(0, 3) == first.sizes().slice(0, 3));
    input.sources[i] = {MapData(values), DataOrNull<double>(moments), GetSide(values, 3)};
    input.channels += GetSide(values, 3);
  }
  TORCH_CHECK(input.channels <= kMaxChannels);
  return input;
}

// The operations applied to a convolution's result: biases, residual and moment accumulation.
struct Epilogue {
  at::Tensor bias, image_bias, residual;
  bool gathers_moments = false;
  MomentArena* moment_arena = nullptr;

  // Allocates `result.moments` if `gathers_moments` is set.
  Output MakeOutput(Features& result) const {
    const at::Tensor& map = result.values;
    TORCH_CHECK(!residual.defined() || residual.sizes() == map.sizes());
    if (gathers_moments) result.moments = NewMoments(map.size(0), map.size(3), moment_arena);
    return {.values = MapData(map),
            .batch = GetSide(map, 0),
            .height = GetSide(map, 1),
            .width = GetSide(map, 2),
            .channels = GetSide(map, 3),
            .bias = DataOrNull<float>(bias),
            .image_bias = MakeRows(image_bias, GetSide(map, 0), GetSide(map, 3)),
            .residual = MapData(residual),
            .moments = DataOrNull<double>(result.moments)};
  }

  Features Apply(at::Tensor map) const {
    Features result{std::move(map)};
    if (bias.defined() || image_bias.defined() || residual.defined() || gathers_moments) {
      C10_CUDA_CHECK(Finish(GetLaunchContext(), MakeOutput(result)));
    }
    return result;
  }
};

at::Tensor ComputeActivations(const Input& input, Resample resample) {
  const at::Tensor map = at::empty({input.batch, ComputeResampledSide(resample, input.height),
                                    ComputeResampledSide(resample, input.width), input.channels},
                                   at::device(at::kCUDA).dtype(at::kBFloat16));
  C10_CUDA_CHECK(Activate(GetLaunchContext(), input, resample, MapData(map)));
  return map;
}

class CudaConv final : public Conv {
 public:
  CudaConv(const ConvSpec& spec, bool fused)
      : fused_(fused),
        computes_moments_(spec.computes_moments),
        norm_(spec.norm),
        resample_(spec.resample) {
    if (norm_) {
      norm_->weight = norm_->weight.to(at::kCUDA);
      norm_->bias = norm_->bias.to(at::kCUDA);
    }
    if (!spec.weight.defined()) return;
    const bool upsamples = resample_ == Resample::kUp && spec.weight.size(2) == 3;
    if (upsamples) resample_ = Resample::kNone;
    filter_.emplace(spec, upsamples);
    if (spec.bias.defined()) {
      const int64_t size = spec.bias.numel();
      bias_ = at::constant_pad_nd(spec.bias, {0, RoundUp(size, kLane) - size}).to(at::kCUDA);
    }
  }

  Features Forward(const ConvInput& call) const override {
    const std::vector<Features> sources = CompleteMoments(call);
    const Input input = MakeNormedInput(sources, call);
    const Epilogue epilogue{bias_, call.bias, call.residual, filter_ && computes_moments_,
                            call.moment_arena};
    if (!filter_) return epilogue.Apply(ComputeActivations(input, resample_));
    const bool is_plain = !norm_ && sources.size() == 1;
    const bool is_fusable = fused_ && filter_->weights().stride != Resample::kDown &&
                            (!norm_ || input.channels <= kMaxFusedNormChannels);
    if (resample_ == Resample::kNone && (is_plain || is_fusable)) {
      return Convolve(*filter_, input, sources[0].values, epilogue);
    }
    const at::Tensor map = ComputeActivations(input, resample_);
    return Convolve(*filter_, MakeInput({{map}}), map, epilogue);
  }

  std::vector<at::Tensor> Backward(const ConvInput& call, const at::Tensor& gradient,
                                   std::vector<at::Tensor> totals) const override {
    at::Tensor inner = gradient;  // The gradient of the activated input.
    if (filter_) {
      const bool is_plain = !norm_ && totals.size() == 1 && resample_ == Resample::kNone;
      const Epilogue epilogue{.residual = is_plain ? totals[0] : at::Tensor()};
      inner = Convolve(filter_->Adjoint(), MakeInput({{gradient}}), gradient, epilogue).values;
      if (is_plain) return {inner};
    }
    const std::vector<Features> sources = CompleteMoments(call);
    const Input input = MakeNormedInput(sources, call);
    const at::Tensor sums = input.uses_statistics
                                ? NewMoments(input.batch, input.channels, call.moment_arena)
                                : at::Tensor();
    ActivateGradient backward{MapData(inner), resample_, DataOrNull<double>(sums)};
    for (size_t i = 0; i < sources.size(); ++i) {
      backward.adds[i] = totals.at(i).defined();
      if (!backward.adds[i]) totals[i] = at::empty_like(sources[i].values);
      backward.totals[i] = MapData(totals[i]);
    }
    C10_CUDA_CHECK(ActivateBackward(GetLaunchContext(), input, backward));
    return totals;
  }

 private:
  // Computes any moments that the norm needs and the sources of `call` lack. Only convolutions
  // produce moments along with their output.
  std::vector<Features> CompleteMoments(const ConvInput& call) const {
    std::vector<Features> sources = call.sources;
    for (Features& source : sources) {
      if (norm_ && norm_->uses_statistics && !source.moments.defined()) {
        source = Epilogue{.gathers_moments = true, .moment_arena = call.moment_arena}.Apply(
            source.values);
      }
    }
    return sources;
  }

  Input MakeNormedInput(const std::vector<Features>& sources, const ConvInput& call) const {
    Input input = MakeInput(sources);
    if (!norm_) return input;
    TORCH_CHECK(norm_->weight.numel() == input.channels, "a layer's width is not a multiple of 8");
    input.groups = static_cast<int>(norm_->groups);
    input.weight = norm_->weight.data_ptr<float>();
    input.bias = norm_->bias.data_ptr<float>();
    input.scale_shift = MakeRows(call.scale_shift, input.batch, 2 * input.channels);
    input.epsilon = static_cast<float>(norm_->epsilon);
    input.silu = norm_->silu;
    input.uses_statistics = norm_->uses_statistics;
    return input;
  }

  // Unless `fused_` is set, `input` must describe `map` with no norm or activation.
  Features Convolve(const Filter& filter, const Input& input, const at::Tensor& map,
                    const Epilogue& epilogue) const {
    if (!fused_) return epilogue.Apply(filter.Convolve(map));
    const Weights weights = filter.weights();
    const bool has_separate_epilogue =
        weights.stride == Resample::kUp && epilogue.residual.defined();
    Features result{filter.NewOutput(input)};
    const Output output = (has_separate_epilogue ? Epilogue{} : epilogue).MakeOutput(result);
    C10_CUDA_CHECK(FusedConv(GetLaunchContext(), input, weights, output));
    return has_separate_epilogue ? epilogue.Apply(result.values) : result;
  }

  bool fused_;
  bool computes_moments_;
  std::optional<GroupNorm> norm_;
  Resample resample_;  // The resampling that is not folded into `filter_`.
  std::optional<Filter> filter_;
  at::Tensor bias_;
};

}  // namespace

std::unique_ptr<Conv> MakeConv(const ConvSpec& spec, bool fused) {
  return std::make_unique<CudaConv>(spec, fused);
}

}  // namespace recon::kernels::cuda
