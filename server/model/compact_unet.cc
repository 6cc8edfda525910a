#include "server/model/compact_unet.h"

#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recon::model {
namespace {

using absl::StrCat;
using kernels::ConvSpec;

constexpr int64_t kFeatureCount = 64;
constexpr int64_t kEmbeddingSize = 128;
constexpr int64_t kCoefficientCount = 12;
// The coefficients and the mask's 4 values. The network's output is padded to the same count.
constexpr int64_t kPatchChannels = 16;
// COEFFICIENT_STDS of network.py.
constexpr std::array<double, kCoefficientCount> kCoefficientStds = {
    1.6, 0.2, 0.2, 0.1, 0.5, 0.05, 0.05, 0.03, 0.25, 0.04, 0.04, 0.03};

// Returns the orthonormal [12, 12] basis: three opponent colours times four Haar wavelets.
at::Tensor MakePatchBasis() {
  const at::Tensor colors = at::tensor({1, 1, 1, 1, 0, -1, 1, -2, 1}).to(at::kFloat).view({3, 3});
  const at::Tensor wavelets =
      at::tensor({1, 1, 1, 1, 1, -1, 1, -1, 1, 1, -1, -1, 1, -1, -1, 1}).view({4, 4}) / 2.0;
  return at::kron(colors / colors.norm(2, 1, /*keepdim=*/true), wavelets);
}

ConvSpec MakeConvSpec(const at::Tensor& weight) {
  return {.weight = weight.contiguous(), .computes_moments = false};
}

ConvSpec MakePointwiseSpec(const at::Tensor& matrix) {
  return MakeConvSpec(matrix.unsqueeze(2).unsqueeze(3));
}

// Returns `spec` with its input replaced by x (1 + scale) + shift, or the SiLU of that.
ConvSpec Modulate(ConvSpec spec, bool silu = false) {
  const int64_t channels = spec.weight.size(1);
  spec.norm = {.weight = at::ones({channels}),
               .bias = at::zeros({channels}),
               .groups = 1,
               .silu = silu,
               .uses_statistics = false};
  return spec;
}

class CompactBuilder : private GraphBuilder {
 public:
  CompactBuilder(const UNetConfig& config, WeightLoader load_weight,
                 const kernels::Kernels& kernels)
      : GraphBuilder(load_weight, kernels, kPatchChannels), stages_(config.stages) {}

  Graph Build() && {
    const at::Tensor basis = MakePatchBasis();
    const int coefficients = AddConv(
        MakePointwiseSpec(at::block_diag({basis, at::eye(kPatchChannels - kCoefficientCount)})),
        {0});
    const int input =
        AddConv(Modulate(LoadConvSpec("input", coefficients, stages_[0].channels)), {coefficients});
    const int features = AddStage(0, input);

    ConvSpec output_spec = LoadConvSpec("output.conv", features, kCoefficientCount);
    output_spec.weight = at::constant_pad_nd(
        output_spec.weight, {0, 0, 0, 0, 0, 0, 0, kPatchChannels - kCoefficientCount});
    const int output = AddModulatedConv("output", Modulate(std::move(output_spec)), features);

    const at::Tensor synthesis =
        at::constant_pad_nd(basis.t(), {0, kPatchChannels - kCoefficientCount});
    const int velocity =
        AddConv(Modulate(MakePointwiseSpec(synthesis.repeat({1, 2}))), {coefficients, output});
    AddCondition(input, 2 * kPatchChannels);
    AddCondition(velocity, 4 * kPatchChannels);
    Linear first_time_layer = LoadLayer("embedding.0", {kEmbeddingSize, kFeatureCount});
    first_time_layer.weight =
        at::cat({first_time_layer.weight,
                 LoadWeight("task_embedding", {kEmbeddingSize, kTaskFeatureCount})},
                1);
    return Finish(std::move(first_time_layer),
                  LoadLayer("embedding.2", {kEmbeddingSize, kEmbeddingSize}));
  }

 private:
  // Adds the encoder and the decoder of stage `index`, and all coarser stages between them.
  int AddStage(size_t index, int x) {
    const int skip = AddBlocks("encoder", index, x);
    if (index + 1 == stages_.size()) return skip;
    ConvSpec down = LoadConvSpec(StrCat("downsample.", index), skip, stages_[index + 1].channels);
    down.stride = 2;
    const int coarse = AddStage(index + 1, AddConv(std::move(down), {skip}));
    ConvSpec up = LoadConvSpec(StrCat("upsample.", index), coarse, stages_[index].channels);
    up.resample = kernels::Resample::kUp;
    return AddBlocks("decoder", index, AddConv(std::move(up), {coarse}, skip));
  }

  int AddBlocks(const char* side, size_t stage_index, int x) {
    const UNetConfig::Stage& stage = stages_[stage_index];
    for (int64_t block = 0; block < stage.block_count; ++block) {
      const std::string name = StrCat(side, ".", stage_index, ".", block);
      const int hidden = AddConv(LoadConvSpec(name + ".first", x, stage.channels), {x});
      ConvSpec second = LoadConvSpec(name + ".second.conv", hidden, stage.channels);
      x = AddModulatedConv(name + ".second", Modulate(std::move(second), /*silu=*/true), hidden, x);
    }
    return x;
  }

  int AddModulatedConv(const std::string& name, ConvSpec spec, int input,
                       std::optional<int> residual = {}) {
    const int output = AddConv(std::move(spec), {input}, residual);
    AddTimeProjection(output,
                      LoadLayer(name + ".film", {2 * CountChannels({input}), kEmbeddingSize}));
    return output;
  }

  ConvSpec LoadConvSpec(const std::string& name, int input, int64_t output_channels) const {
    return MakeConvSpec(LoadWeight(name, {output_channels, CountChannels({input}), 3, 3}));
  }

  const std::vector<UNetConfig::Stage>& stages_;
};

}  // namespace

Graph BuildCompactGraph(const UNetConfig& config, WeightLoader load_weight,
                        const kernels::Kernels& kernels) {
  return CompactBuilder(config, load_weight, kernels).Build();
}

at::Tensor EncodeTask(const DenoiseTask& task) {
  const std::array<double, kTaskFeatureCount> features = {
      static_cast<double>(task.is_blur),
      static_cast<double>(task.downscale_factor.has_value()),
      std::log2(task.downscale_factor.value_or(4) / 4),
      static_cast<double>(task.is_mask),
      static_cast<double>(task.is_camera_noise),
      std::log1p(task.measurement_sigma / 0.02) / 2,
      task.aliasing};
  return at::tensor(at::ArrayRef<double>(features), at::kFloat);
}

// As in Karras et al. 2022, but for each coefficient z, whose typical standard deviation is d:
//   gain = 1 / sqrt(noise^2 + signal^2 d^2)
//   velocity = signal noise (1 - d^2) gain^2 z - d gain network(gain z)
at::Tensor ComputePreconditioning(NoiseLevel level) {
  // The input's scales and shifts, and then the output's two of each. A factor is 1 + scale.
  std::array<std::array<double, kPatchChannels>, 6> rows{};
  for (const auto [i, d] : std::views::enumerate(kCoefficientStds)) {
    const double gain = 1 / std::hypot(level.noise(), level.signal() * d);
    rows[0][i] = gain - 1;
    rows[2][i] = level.signal() * level.noise() * (1 - d * d) * gain * gain - 1;
    rows[3][i] = -d * gain - 1;
  }
  return at::from_blob(rows.data(), {std::ssize(rows) * kPatchChannels}, at::kDouble)
      .to(at::kFloat);
}

}  // namespace recon::model
