#include "server/kernels/reference.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <map>
#include <utility>

namespace recon::kernels {
namespace {

at::Tensor MakeAutogradLeaf(const at::Tensor& values) { return values.detach().requires_grad_(); }

// [N, C] -> [N, C, 1, 1]
at::Tensor AddSpatialAxes(const at::Tensor& values) { return values.unsqueeze(-1).unsqueeze(-1); }

class ReferenceConv final : public Conv {
 public:
  ReferenceConv(ConvSpec spec, at::Device device) : spec_(std::move(spec)) {
    if (spec_.weight.defined()) {
      spec_.weight = spec_.weight.to(device).contiguous(at::MemoryFormat::ChannelsLast);
    }
    if (spec_.bias.defined()) spec_.bias = spec_.bias.to(device);
    if (spec_.norm) {
      spec_.norm->weight = spec_.norm->weight.to(device);
      spec_.norm->bias = spec_.norm->bias.to(device);
    }
  }

  Features Forward(const ConvInput& input) const override {
    std::vector<at::Tensor> sources;
    sources.reserve(input.sources.size());
    for (const Features& source : input.sources) sources.push_back(source.values);
    return {.values = Evaluate(sources, input).contiguous()};
  }

  std::vector<at::Tensor> Backward(const ConvInput& input, const at::Tensor& gradient,
                                   std::vector<at::Tensor> totals) const override {
    const c10::AutoGradMode enable_grad(true);
    std::vector<at::Tensor> sources;
    sources.reserve(input.sources.size());
    for (const Features& source : input.sources) sources.push_back(MakeAutogradLeaf(source.values));
    const auto gradients = torch::autograd::grad({Evaluate(sources, input)}, sources, {gradient});
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i] = totals[i].defined() ? totals[i].add_(gradients[i])
                                      : gradients[i].clone(at::MemoryFormat::Contiguous);
    }
    return totals;
  }

 private:
  at::Tensor Evaluate(const std::vector<at::Tensor>& sources, const ConvInput& input) const {
    at::Tensor x = at::cat(sources, 3).permute({0, 3, 1, 2});
    if (const auto& norm = spec_.norm) {
      // ATen's channels-last group norm is less accurate than its channels-first one.
      x = norm->uses_statistics ? at::group_norm(x.contiguous(), norm->groups, norm->weight,
                                                 norm->bias, norm->epsilon)
                                : x * AddSpatialAxes(norm->weight) + AddSpatialAxes(norm->bias);
      if (input.scale_shift.defined()) {
        const auto halves = AddSpatialAxes(input.scale_shift).chunk(2, 1);
        x = x * (1 + halves[0]) + halves[1];
      }
      if (norm->silu) x = at::silu(x);
    }
    if (spec_.resample == Resample::kUp) {
      x = at::upsample_nearest2d(x, {2 * x.size(2), 2 * x.size(3)});
    } else if (spec_.resample == Resample::kDown) {
      x = at::avg_pool2d(x, 2);
    }
    if (spec_.weight.defined()) {
      if (spec_.pad_one_side) x = at::constant_pad_nd(x, {0, 1, 0, 1});
      const int64_t padding = spec_.pad_one_side ? 0 : spec_.weight.size(2) / 2;
      x = at::conv2d(x, spec_.weight, spec_.bias, spec_.stride, padding);
    }
    if (input.bias.defined()) x = x + AddSpatialAxes(input.bias);
    x = x.permute({0, 2, 3, 1});
    return input.residual.defined() ? x + input.residual : x;
  }

  ConvSpec spec_;
};

// Windows of equal area are processed as one batch.
at::Tensor ComputeWindowedAttention(const AttentionInput& input) {
  const at::Tensor& q = input.qkv[0];
  const int64_t channels = q.size(3);
  const at::Tensor positions = at::arange(q.numel() / channels).view(q.sizes().slice(0, 3));
  std::map<int64_t, std::vector<at::Tensor>> by_area;
  for (int64_t n = 0; n < q.size(0); ++n) {
    for (const Rect& w : input.windows.GetImageWindows(n)) {
      by_area[w.area()].push_back(
          positions[n].narrow(0, w.y, w.height).narrow(1, w.x, w.width).flatten());
    }
  }
  at::Tensor out = at::zeros_like(q).flatten(0, 2);
  for (const auto& [area, windows] : by_area) {
    const at::Tensor index = at::cat(windows).to(q.device());
    const auto gather = [&](const at::Tensor& x) {
      return x.flatten(0, 2)
          .index_select(0, index)
          .view({-1, area, input.heads, channels / input.heads})
          .transpose(1, 2);
    };
    const at::Tensor attended =
        at::scaled_dot_product_attention(gather(q), gather(input.qkv[1]), gather(input.qkv[2]));
    out = out.index_copy(0, index, attended.transpose(1, 2).reshape({-1, channels}));
  }
  return out.view(q.sizes());
}

class ReferenceKernels final : public Kernels {
 public:
  explicit ReferenceKernels(at::Device device) : device_(device) {}

  std::string name() const override { return "reference"; }
  at::Device device() const override { return device_; }
  Precision precision() const override { return Precision::kFp32; }

  Features Import(const at::Tensor& values) const override {
    return {.values = values.to(device_).clone(at::MemoryFormat::Contiguous)};
  }

  std::unique_ptr<Conv> MakeConv(ConvSpec spec) const override {
    return std::make_unique<ReferenceConv>(std::move(spec), device_);
  }

  at::Tensor Attend(const AttentionInput& input) const override {
    return ComputeWindowedAttention(input);
  }

  std::array<at::Tensor, 3> AttendBackward(const AttentionInput& input,
                                           const at::Tensor& gradient) const override {
    const c10::AutoGradMode enable_grad(true);
    AttentionInput leaves = input;
    for (at::Tensor& x : leaves.qkv) x = MakeAutogradLeaf(x);
    const auto gradients = torch::autograd::grad(
        {ComputeWindowedAttention(leaves)}, {leaves.qkv.begin(), leaves.qkv.end()}, {gradient});
    return {gradients[0].contiguous(), gradients[1].contiguous(), gradients[2].contiguous()};
  }

 private:
  at::Device device_;
};

}  // namespace

std::shared_ptr<const Kernels> MakeReferenceKernels(at::Device device) {
  at::globalContext().setAllowTF32CuDNN(false);  // TF32, the default, is less precise than fp32.
  return std::make_shared<ReferenceKernels>(device);
}

}  // namespace recon::kernels
