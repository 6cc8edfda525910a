// The U-Net as a flat list of fused operations, run forward and backward on any Kernels.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/kernels/kernels.h"
#include "server/model/graph_cache.h"
#include "server/model/prior.h"
#include "server/model/unet_config.h"

namespace recon::model {

// Feature map 0 is the input, and node i produces map i + 1.
struct Node {
  std::unique_ptr<kernels::Conv> conv;  // Null for an attention node, whose inputs are q, k and v.
  std::vector<int> inputs;
  std::optional<int> residual;
  // The slice of the condition that is this convolution's extra bias, or its scale and shift.
  int64_t time_begin = 0;
  int64_t time_size = 0;
  // Attention only.
  int64_t heads = 0;
  int64_t downscale = 1;
};

struct Linear {
  at::Tensor weight;  // [out, in]
  at::Tensor bias;
};

struct Graph {
  std::vector<Node> nodes;
  // The time embedding's two layers, then all the blocks' projections of it, stacked. In a compact
  // U-Net, the first layer reads the task's features after the sinusoids.
  std::array<Linear, 3> time;
};

class UNet final : public Prior {
 public:
  // `camera_denoiser` may be null.
  UNet(UNetConfig config, std::shared_ptr<const kernels::Kernels> kernels, Graph graph,
       std::unique_ptr<const UNet> camera_denoiser = nullptr);

  PriorShape shape() const override;
  at::Device device() const override { return kernels_->device(); }
  int64_t batch_pixels() const override { return kernels_->batch_pixels(); }
  const kernels::DeviceLoopRunner* loop_runner() const override { return kernels_->loop_runner(); }
  const kernels::Kernels& kernels() const { return *kernels_; }
  const Prior& SelectNetwork(const DenoiseTask& task) const override;
  at::Tensor ComputeCondition(double t, const DenoiseTask& task) const override;
  // The prediction's pullback must not outlive the U-Net.
  Prediction Predict(const Query& query) const override;

 private:
  using Maps = std::vector<kernels::Features>;

  struct Inputs {
    at::Tensor x;
    at::Tensor condition;
    at::Tensor side_input;  // The mask for a compact U-Net, and otherwise the attention windows.
  };

  bool is_compact() const { return config_.family == UNetConfig::Family::kCompact; }
  at::Tensor MakeSideInput(const Query& query) const;
  Prediction Forward(const Inputs& inputs, bool keep_activations) const;
  at::Tensor Backward(Maps maps, const Inputs& inputs, const at::Tensor& output_gradient) const;
  kernels::ConvInput MakeConvInput(const Node& node, const Maps& maps, const Inputs& inputs,
                                   kernels::MomentArena& moment_arena) const;
  kernels::AttentionInput MakeAttentionInput(const Node& node, const Maps& maps,
                                             const Inputs& inputs) const;

  UNetConfig config_;
  std::shared_ptr<const kernels::Kernels> kernels_;
  Graph graph_;
  std::unique_ptr<const UNet> camera_denoiser_;
  // For each map, the last node that reads it, and whether the backward pass reads it.
  std::vector<size_t> last_reader_;
  std::vector<bool> read_backward_;
  at::Tensor frequencies_;  // Sinusoid frequencies of the time embedding.
  mutable GraphCache graph_cache_;
};

}  // namespace recon::model
