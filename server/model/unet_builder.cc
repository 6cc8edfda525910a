#include "server/model/unet_builder.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "server/kernels/reference.h"
#include "server/model/compact_unet.h"
#include "server/model/graph_builder.h"

namespace recon::model {
namespace {

using absl::StrCat;

// The checkpoint names of the layers that both model families have.
struct LayerNames {
  const char *time1, *time2, *conv_in, *norm_out, *conv_out;
  const char *middle1, *middle_attention, *middle2;
  const char *norm1, *conv1, *time, *norm2, *conv2, *shortcut;
  const char *attention_norm, *attention_out;
};
constexpr LayerNames kDdpmNames = {"time_embedding.linear_1",
                                   "time_embedding.linear_2",
                                   "conv_in",
                                   "conv_norm_out",
                                   "conv_out",
                                   "mid_block.resnets.0",
                                   "mid_block.attentions.0",
                                   "mid_block.resnets.1",
                                   ".norm1",
                                   ".conv1",
                                   ".time_emb_proj",
                                   ".norm2",
                                   ".conv2",
                                   ".conv_shortcut",
                                   ".group_norm",
                                   ".to_out.0"};
constexpr LayerNames kAdmNames = {"time_embed.0",
                                  "time_embed.2",
                                  "input_blocks.0.0",
                                  "out.0",
                                  "out.2",
                                  "middle_block.0",
                                  "middle_block.1",
                                  "middle_block.2",
                                  ".in_layers.0",
                                  ".in_layers.2",
                                  ".emb_layers.1",
                                  ".out_layers.0",
                                  ".out_layers.3",
                                  ".skip_connection",
                                  ".norm",
                                  ".proj_out"};

// Builds a DDPM or an ADM U-Net.
class PublishedBuilder : private GraphBuilder {
 public:
  PublishedBuilder(const UNetConfig& config, WeightLoader load_weight,
                   const kernels::Kernels& kernels)
      : GraphBuilder(load_weight, kernels, /*input_channels=*/3),
        config_(config),
        adm_(config.family == UNetConfig::Family::kAdm),
        names_(adm_ ? kAdmNames : kDdpmNames),
        time_channels_(4 * config.stages[0].channels) {}

  Graph Build() && {
    const int64_t base = config_.stages[0].channels;
    Linear first_time_layer = LoadLayer(names_.time1, {time_channels_, base});
    Linear second_time_layer = LoadLayer(names_.time2, {time_channels_, time_channels_});
    std::vector<int> skips = {AddConv(LoadConvSpec(names_.conv_in, 3, base, 3), {0})};
    AddEncoder(skips);
    int x = AddResidualBlock(names_.middle1, {skips.back()}, CountChannels({skips.back()}));
    x = AddAttentionBlock(names_.middle_attention, x, config_.size_multiple());
    x = AddDecoder(AddResidualBlock(names_.middle2, {x}, CountChannels({x})), std::move(skips));
    kernels::ConvSpec out = LoadConvSpec(names_.conv_out, base, config_.outputs, 3);
    out.norm = LoadGroupNorm(names_.norm_out, base);
    AddConv(std::move(out), {x});
    return Finish(std::move(first_time_layer), std::move(second_time_layer));
  }

 private:
  void AddEncoder(std::vector<int>& skips) {
    const auto stages = std::ssize(config_.stages);
    for (int64_t s = 0; s < stages; ++s) {
      const UNetConfig::Stage& stage = config_.stages[s];
      const auto name = [&](const char* kind, int64_t index, int adm_slot) {
        return adm_ ? StrCat("input_blocks.", skips.size(), ".", adm_slot)
                    : StrCat("down_blocks.", s, ".", kind, ".", index);
      };
      for (int64_t b = 0; b < config_.blocks; ++b) {
        int x = AddResidualBlock(name("resnets", b, 0), {skips.back()}, stage.channels);
        if (stage.attends_down) x = AddAttentionBlock(name("attentions", b, 1), x, int64_t{1} << s);
        skips.push_back(x);
      }
      if (s + 1 < stages) {
        skips.push_back(
            AddResampler(name("downsamplers", 0, 0), skips.back(), kernels::Resample::kDown));
      }
    }
  }

  int AddDecoder(int x, std::vector<int> skips) {
    const auto stages = std::ssize(config_.stages);
    for (int64_t u = 0; u < stages; ++u) {
      const int64_t s = stages - 1 - u;
      const UNetConfig::Stage& stage = config_.stages[s];
      for (int64_t b = 0; b <= config_.blocks; ++b) {
        int adm_slot = 0;
        const auto name = [&](const char* kind, int64_t index) {
          return adm_ ? StrCat("output_blocks.", u * (config_.blocks + 1) + b, ".", adm_slot++)
                      : StrCat("up_blocks.", u, ".", kind, ".", index);
        };
        x = AddResidualBlock(name("resnets", b), {x, skips.back()}, stage.channels);
        skips.pop_back();
        if (stage.attends_up) x = AddAttentionBlock(name("attentions", b), x, int64_t{1} << s);
        if (s > 0 && b == config_.blocks)
          x = AddResampler(name("upsamplers", 0), x, kernels::Resample::kUp);
      }
    }
    return x;
  }

  int AddResidualBlock(const std::string& name, const std::vector<int>& inputs, int64_t out,
                       kernels::Resample resample = kernels::Resample::kNone) {
    const int64_t in = CountChannels(inputs);
    kernels::ConvSpec first = LoadConvSpec(name + names_.conv1, in, out, 3);
    first.norm = LoadGroupNorm(name + names_.norm1, in);
    first.resample = resample;
    const int hidden = AddConv(std::move(first), inputs);

    int shortcut = inputs[0];
    if (in != out) {
      shortcut = AddConv(LoadConvSpec(name + names_.shortcut, in, out, 1), inputs);
    } else if (resample != kernels::Resample::kNone || inputs.size() > 1) {
      shortcut = AddConv({.resample = resample}, inputs);
    }
    kernels::ConvSpec second = LoadConvSpec(name + names_.conv2, out, out, 3);
    second.norm = LoadGroupNorm(name + names_.norm2, out);
    const int result = AddConv(std::move(second), {hidden}, shortcut);

    AddTimeProjection(adm_ ? result : hidden,
                      LoadLayer(name + names_.time, {adm_ ? 2 * out : out, time_channels_}));
    return result;
  }

  int AddResampler(const std::string& name, int x, kernels::Resample resample) {
    if (adm_) return AddResidualBlock(name, {x}, CountChannels({x}), resample);
    kernels::ConvSpec spec =
        LoadConvSpec(name + ".conv", CountChannels({x}), CountChannels({x}), 3);
    if (resample == kernels::Resample::kUp) {
      spec.resample = resample;
    } else {
      spec.stride = 2;
      spec.pad_one_side = config_.pad_one_side;
    }
    return AddConv(std::move(spec), {x});
  }

  int AddAttentionBlock(const std::string& name, int x, int64_t downscale) {
    const int64_t c = CountChannels({x});
    const int64_t heads = config_.head_channels == 0 ? 1 : c / config_.head_channels;
    kernels::GroupNorm norm = LoadGroupNorm(name + names_.attention_norm, c);
    norm.silu = false;
    const int normed = AddConv({.norm = norm}, {x});
    const auto project = [&](const Linear& layer, int from, std::optional<int> residual = {}) {
      return AddConv({.weight = layer.weight.reshape({c, c, 1, 1}), .bias = layer.bias}, {from},
                     residual);
    };

    auto [q, k, v, out] = LoadProjections(name, c, heads);
    std::vector<int> qkv;
    if (heads == 1) {
      // Softmax is invariant to k's bias, which adds a constant to each row of scores. Its rows sum
      // to 1, so v's bias passes through unchanged. Therefore k folds into q, and v into out.
      q = {k.weight.t().mm(q.weight), k.weight.t().mv(q.bias)};
      out = {out.weight.mm(v.weight), out.weight.mv(v.bias) + out.bias};
      qkv = {project(q, normed), normed, normed};
    } else {
      qkv = {project(q, normed), project(k, normed), project(v, normed)};
    }
    return project(out, AddNode({.inputs = qkv, .heads = heads, .downscale = downscale}, c), x);
  }

  // Returns the q, k, v and output projections, each [c, c].
  std::array<Linear, 4> LoadProjections(const std::string& name, int64_t c, int64_t heads) {
    if (!adm_) {
      return {LoadLayer(name + ".to_q", {c, c}), LoadLayer(name + ".to_k", {c, c}),
              LoadLayer(name + ".to_v", {c, c}), LoadLayer(name + names_.attention_out, {c, c})};
    }
    const Linear fused_qkv =
        LoadLayer(name + ".qkv", {3 * c, c, 1});  // Rows are grouped by head first.
    const auto part = [&](int64_t i) -> Linear {
      return {fused_qkv.weight.view({heads, 3, -1}).select(1, i).reshape({c, c}),
              fused_qkv.bias.view({heads, 3, -1}).select(1, i).flatten()};
    };
    const Linear out = LoadLayer(name + names_.attention_out, {c, c, 1});
    return {part(0), part(1), part(2), {out.weight.squeeze(2), out.bias}};
  }

  kernels::ConvSpec LoadConvSpec(const std::string& name, int64_t in, int64_t out, int64_t size) {
    const Linear layer = LoadLayer(name, {out, in, size, size});
    return {.weight = layer.weight, .bias = layer.bias};
  }

  kernels::GroupNorm LoadGroupNorm(const std::string& name, int64_t channels) {
    const Linear layer = LoadLayer(name, channels);
    return {layer.weight, layer.bias, config_.groups, config_.epsilon};
  }

  const UNetConfig& config_;
  const bool adm_;
  const LayerNames& names_;
  const int64_t time_channels_;
};

Graph BuildGraph(const UNetConfig& config, WeightLoader load_weight,
                 const kernels::Kernels& kernels) {
  if (config.family == UNetConfig::Family::kCompact)
    return BuildCompactGraph(config, load_weight, kernels);
  return PublishedBuilder(config, load_weight, kernels).Build();
}

// Returns null if `config` has no such network.
std::unique_ptr<UNet> BuildCameraDenoiser(UNetConfig config, WeightLoader load_weight,
                                          std::shared_ptr<const kernels::Kernels> kernels) {
  if (config.camera_denoiser_stages.empty()) return nullptr;
  config.stages = std::exchange(config.camera_denoiser_stages, {});
  const auto load_prefixed_weight = [&](const std::string& name, at::IntArrayRef shape) {
    return load_weight("camera_denoiser." + name, shape);
  };
  Graph graph = BuildGraph(config, load_prefixed_weight, *kernels);
  return std::make_unique<UNet>(std::move(config), std::move(kernels), std::move(graph));
}

// Removes and returns the tensor stored under `name`, or under its legacy name in early diffusers
// files.
absl::StatusOr<at::Tensor> ExtractTensor(StateDict& weights, const std::string& name,
                                         at::IntArrayRef shape) {
  auto entry = weights.extract(name);
  if (!entry) {
    entry = weights.extract(absl::StrReplaceAll(name, {{".to_q.", ".query."},
                                                       {".to_k.", ".key."},
                                                       {".to_v.", ".value."},
                                                       {".to_out.0.", ".proj_attn."}}));
  }
  if (!entry) return absl::InvalidArgumentError(StrCat("tensor ", name, " is missing"));
  const at::Tensor& tensor = entry.mapped();
  if (tensor.sizes() != shape) {
    return absl::InvalidArgumentError(StrCat("tensor ", entry.key(), " has shape [",
                                             absl::StrJoin(tensor.sizes(), ", "), "], expected [",
                                             absl::StrJoin(shape, ", "), "]"));
  }
  if (!std::isfinite(tensor.sum().item<double>())) {
    return absl::InvalidArgumentError(StrCat("tensor ", entry.key(), " contains NaN or infinity"));
  }
  return tensor;
}

}  // namespace

absl::StatusOr<std::unique_ptr<UNet>> BuildUNet(const UNetConfig& config, StateDict weights,
                                                std::shared_ptr<const kernels::Kernels> kernels) {
  absl::Status status;
  const auto load_weight = [&](const std::string& name, at::IntArrayRef shape) {
    const absl::StatusOr<at::Tensor> tensor = ExtractTensor(weights, name, shape);
    status.Update(tensor.status());
    return tensor.ok() ? *tensor : at::zeros(shape);
  };
  Graph graph = BuildGraph(config, load_weight, *kernels);
  auto camera_denoiser = BuildCameraDenoiser(config, load_weight, kernels);
  RETURN_IF_ERROR(status);
  // deepinv checkpoints also contain the noise schedule.
  weights.erase("sqrt_alphas_cumprod");
  weights.erase("sqrt_1m_alphas_cumprod");
  if (!weights.empty()) {
    return absl::InvalidArgumentError(StrCat("tensor ", weights.begin()->first,
                                             " is not part of this network (", weights.size(),
                                             " left over)"));
  }
  return std::make_unique<UNet>(config, std::move(kernels), std::move(graph),
                                std::move(camera_denoiser));
}

StateDict MakeRandomWeights(const UNetConfig& config, uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  StateDict weights;
  const auto load_weight = [&](const std::string& name, at::IntArrayRef shape) {
    const at::Tensor z = at::randn(shape, generator);
    if (shape.size() > 1) return weights[name] = z / std::sqrt(z[0].numel());
    return weights[name] = 0.1 * z + (name.ends_with(".weight") ? 1 : 0);
  };
  const auto kernels = kernels::MakeReferenceKernels(at::kCPU);
  BuildGraph(config, load_weight, *kernels);
  BuildCameraDenoiser(config, load_weight, kernels);
  return weights;
}

}  // namespace recon::model
