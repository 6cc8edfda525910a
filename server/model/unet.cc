#include "server/model/unet.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/model/compact_unet.h"
#include "server/model/windows.h"
#include "server/tensor/device_transfer.h"

namespace recon::model {
namespace {

// A compact U-Net's activations are small, so larger tiles reduce the overlap's share of the work.
constexpr int64_t kCompactTileSide = 544;

// Returns a view of the [N, C, H, W] `images` as [N, H / side, W / side, C, side, side].
at::Tensor ViewAsPatches(const at::Tensor& images, int64_t side) {
  return images.unflatten(3, {-1, side}).unflatten(2, {-1, side}).permute({0, 2, 4, 1, 3, 5});
}

// Returns an fp32 feature map with the values of one patch at each position. Its memory is planar,
// since a copy whose innermost loops cover only one patch takes ten times as long.
at::Tensor ToMap(const at::Tensor& images, int64_t patch_side) {
  const at::Tensor planes = ViewAsPatches(images, patch_side).permute({0, 3, 4, 5, 1, 2});
  return planes.flatten(1, 3).permute({0, 2, 3, 1});
}

// Inverts ToMap for the first `channels` image channels.
at::Tensor ToImages(const at::Tensor& map, int64_t channels, int64_t patch_side) {
  const at::Tensor images = map.new_empty(
      {map.size(0), channels, patch_side * map.size(1), patch_side * map.size(2)}, at::kFloat);
  ViewAsPatches(images, patch_side)
      .copy_(map.narrow(3, 0, channels * patch_side * patch_side)
                 .unflatten(3, {channels, patch_side, patch_side}));
  return images;
}

void Accumulate(at::Tensor& total, const at::Tensor& term) {
  total = total.defined() ? total.add_(term) : term;
}

}  // namespace

UNet::UNet(UNetConfig config, std::shared_ptr<const kernels::Kernels> kernels, Graph graph,
           std::unique_ptr<const UNet> camera_denoiser)
    : config_(std::move(config)),
      kernels_(std::move(kernels)),
      graph_(std::move(graph)),
      camera_denoiser_(std::move(camera_denoiser)),
      last_reader_(graph_.nodes.size() + 1),
      read_backward_(graph_.nodes.size() + 1),
      graph_cache_(*kernels_) {
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    for (const int input : node.inputs) {
      last_reader_[input] = i;
      read_backward_[input] = true;
    }
    if (node.residual) last_reader_[*node.residual] = i;
  }
  for (Linear& layer : graph_.time) layer = {layer.weight.to(device()), layer.bias.to(device())};
  const int64_t half = (graph_.time[0].weight.size(1) - (is_compact() ? kTaskFeatureCount : 0)) / 2;
  const double rate = -std::log(10000.0) / (static_cast<double>(half) - config_.frequency_shift);
  frequencies_ = (at::arange(half, at::kDouble) * rate).exp().to(device());
}

PriorShape UNet::shape() const {
  PriorShape shape{config_.sample_size, config_.size_multiple()};
  if (is_compact()) shape.max_tile_side = kCompactTileSide;
  shape.is_compact = is_compact();
  return shape;
}

const Prior& UNet::SelectNetwork(const DenoiseTask& task) const {
  return camera_denoiser_ && task.is_camera_denoising() ? *camera_denoiser_ : *this;
}

at::Tensor UNet::ComputeCondition(double t, const DenoiseTask& task) const {
  const NoiseLevel level = NoiseLevel::AtTime(t);
  const at::Tensor angles = (is_compact() ? 4 * std::log(level.sigma()) : t) * frequencies_;
  at::Tensor x = config_.cosine_first || is_compact() ? at::cat({angles.cos(), angles.sin()})
                                                      : at::cat({angles.sin(), angles.cos()});
  x = x.to(at::kFloat);
  if (is_compact()) x = at::cat({x, tensor::CopyToDeviceAsync(EncodeTask(task), device())});
  for (const Linear& layer : graph_.time) {
    x = at::addmv(layer.bias, layer.weight, &layer == graph_.time.data() ? x : at::silu(x));
  }
  if (is_compact()) {
    x = at::cat({x, tensor::CopyToDeviceAsync(ComputePreconditioning(level), device())});
  }
  return x.unsqueeze(0);
}

at::Tensor UNet::MakeSideInput(const Query& query) const {
  if (!is_compact()) {
    return tensor::CopyToDeviceAsync(
        MakeAttentionWindows(shape(), query.x.size(2), query.x.size(3), query.window_phases),
        device());
  }
  return query.mask.defined() ? query.mask : at::zeros_like(query.x.narrow(1, 0, 1));
}

Prior::Prediction UNet::Predict(const Query& query) const {
  const auto network = [&](const GraphCache::Inputs& inputs) {
    return Forward({inputs[0], inputs[1], inputs[2]}, query.keep_activations);
  };
  const GraphCache::Inputs inputs = {query.x, query.condition, MakeSideInput(query)};
  // Above one maximum-size tile, kernel run time exceeds launch overhead, so skip the graph cache.
  const int64_t max_side = shape().max_tile_side;
  if (query.x.numel() > 3 * max_side * max_side) return network(inputs);
  return graph_cache_.Run(network, inputs, query.keep_activations);
}

Prior::Prediction UNet::Forward(const Inputs& inputs, bool keep_activations) const {
  Maps maps(graph_.nodes.size() + 1);
  kernels::MomentArena moment_arena;
  maps[0] = kernels_->Import(ToMap(
      is_compact() ? at::cat({inputs.x, inputs.side_input}, 1) : inputs.x, config_.patch_side()));
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    maps[i + 1] = node.conv
                      ? node.conv->Forward(MakeConvInput(node, maps, inputs, moment_arena))
                      : kernels::Features{kernels_->Attend(MakeAttentionInput(node, maps, inputs))};
    const auto release = [&](int map) {
      if (last_reader_[map] == i && !(keep_activations && read_backward_[map])) maps[map] = {};
    };
    for (const int input : node.inputs) release(input);
    if (node.residual) release(*node.residual);
  }
  Prediction prediction{.output =
                            ToImages(maps.back().values, config_.outputs, config_.patch_side())};
  if (keep_activations) {
    prediction.pullback = [this, maps = std::move(maps), inputs](const at::Tensor& c) mutable {
      return Backward(std::move(maps), inputs, c);
    };
  }
  return prediction;
}

at::Tensor UNet::Backward(Maps maps, const Inputs& inputs,
                          const at::Tensor& output_gradient) const {
  // Each entry is the only owner of its memory, so that it can be added to in place.
  std::vector<at::Tensor> gradients(maps.size());
  kernels::MomentArena moment_arena;
  const at::Tensor padded = at::constant_pad_nd(ToMap(output_gradient, config_.patch_side()),
                                                {0, config_.outputs - output_gradient.size(1)});
  gradients.back() = kernels_->Import(padded).values;
  for (size_t i = graph_.nodes.size(); i-- > 0;) {
    const Node& node = graph_.nodes[i];
    const at::Tensor gradient = std::exchange(gradients[i + 1], {});
    maps.pop_back();
    if (node.conv) {
      std::vector<at::Tensor> totals;
      totals.reserve(node.inputs.size());
      for (const int input : node.inputs) totals.push_back(gradients[input]);
      totals = node.conv->Backward(MakeConvInput(node, maps, inputs, moment_arena), gradient,
                                   std::move(totals));
      for (size_t j = 0; j < totals.size(); ++j) gradients[node.inputs[j]] = totals[j];
      if (node.residual) Accumulate(gradients[*node.residual], gradient);
    } else {
      const auto qkv = kernels_->AttendBackward(MakeAttentionInput(node, maps, inputs), gradient);
      for (size_t j = 0; j < qkv.size(); ++j) Accumulate(gradients[node.inputs[j]], qkv[j]);
    }
  }
  return ToImages(gradients[0], inputs.x.size(1), config_.patch_side());
}

kernels::ConvInput UNet::MakeConvInput(const Node& node, const Maps& maps, const Inputs& inputs,
                                       kernels::MomentArena& moment_arena) const {
  kernels::ConvInput input{.moment_arena = &moment_arena};
  for (const int map : node.inputs) input.sources.push_back(maps[map]);
  if (node.residual) input.residual = maps[*node.residual].values;
  if (node.time_size > 0) {
    (config_.family == UNetConfig::Family::kDdpm ? input.bias : input.scale_shift) =
        inputs.condition.narrow(1, node.time_begin, node.time_size);
  }
  return input;
}

kernels::AttentionInput UNet::MakeAttentionInput(const Node& node, const Maps& maps,
                                                 const Inputs& inputs) const {
  const auto side = [&](int64_t axis) {
    return std::min(inputs.x.size(axis), config_.sample_size) / node.downscale;
  };
  return {.qkv = {maps[node.inputs[0]].values, maps[node.inputs[1]].values,
                  maps[node.inputs[2]].values},
          .heads = node.heads,
          .windows = {inputs.side_input, node.downscale, side(2) * side(3)}};
}

}  // namespace recon::model
