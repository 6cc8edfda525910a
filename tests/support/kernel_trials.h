// Compares tuned operations with the CPU reference operations, forward and backward, on random
// cases.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/kernels/reference.h"
#include "tests/support/relative_error.h"
#include "tests/support/value_or_throw.h"

namespace recon {

class KernelTrials {
 public:
  struct Options {
    int64_t channel_multiple = 1;
    int64_t max_batch = 1;
  };
  // Receives the case description and relative error of each result.
  using Report = std::function<void(const std::string&, double)>;

  KernelTrials(const kernels::Kernels& tuned, Options options, Report report)
      : tuned_(tuned), options_(options), report_(std::move(report)) {}

  int64_t DrawInteger(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random_);
  }

  // `scale` multiplies the maximum height of the feature maps.
  void RunConvTrial(int64_t scale = 1) {
    kernels::ConvSpec spec{.resample =
                               static_cast<kernels::Resample>(DrawBool() ? 0 : DrawInteger(1, 2))};
    const int64_t size = std::array{0, 1, 3, 3, 3}[DrawInteger(0, 4)];
    if (size == 3 && spec.resample == kernels::Resample::kNone && DrawInteger(0, 2) == 0) {
      spec.stride = 2;
      spec.pad_one_side = DrawBool();
    }
    const int64_t unit = spec.stride == 2 || spec.resample == kernels::Resample::kDown ? 2 : 1;
    const int64_t height = unit * DrawInteger(1, 30 * scale),
                  width = unit * DrawInteger(2, DrawBool() ? 9 : 70);
    const int64_t batch = DrawInteger(1, options_.max_batch), multiple = options_.channel_multiple;
    const int64_t groups = DrawInteger(1, 4),
                  in = RoundUp(groups * DrawInteger(2, 24), groups * multiple);
    const int64_t split = DrawBool() ? in : RoundUp(DrawInteger(1, in - 1), multiple);
    const int64_t out = RoundUp(DrawInteger(1, 140), multiple);
    std::vector<at::Tensor> sources = {at::randn({batch, height, width, split}) * 2 + 0.5};
    if (split < in) sources.push_back(at::randn({batch, height, width, in - split}));
    if (DrawBool()) spec.norm = MakeRandomNorm(in, groups);
    if (spec.norm) spec.norm->uses_statistics = DrawInteger(0, 2) > 0;
    spec.computes_moments = DrawInteger(0, 2) > 0;
    if (size > 0) {
      spec.weight = at::randn({out, in, size, size}) / std::sqrt(in * size * size);
      spec.bias = at::randn({out});
    }
    case_description_ =
        absl::StrFormat("%d of %dx%d, %d+%d -> %d, kernel %d, stride %d, resample %d, norm %v",
                        batch, height, width, split, in - split, out, size, spec.stride,
                        static_cast<int>(spec.resample), spec.norm.has_value());
    CompareConv(spec, sources, in);
  }

  void RunAttentionTrial(int64_t max_head_channels) {
    const int64_t height = DrawInteger(2, 19), width = DrawInteger(2, 19),
                  heads = DrawBool() ? 1 : DrawInteger(2, 3);
    const int64_t channels =
        heads * RoundUp(DrawInteger(3, max_head_channels), options_.channel_multiple);
    const int64_t batch = DrawInteger(1, options_.max_batch);
    case_description_ =
        absl::StrFormat("%d of %dx%dx%d, %d heads", batch, height, width, channels, heads);
    std::vector<int64_t> rects;
    for (int64_t n = 0; n < batch; ++n) {
      const int64_t top_height = DrawBool() ? height : DrawInteger(1, height - 1),
                    bottom_height = height - top_height;
      const int64_t left = bottom_height > 0 ? 1 : 0, right = bottom_height > 0 ? width - 1 : 0;
      rects.insert(rects.end(), {0, 0, top_height, width, top_height, 0, bottom_height, left,
                                 top_height, left, bottom_height, right});
    }
    kernels::AttentionInput reference_input{
        .heads = heads,
        .windows = {at::tensor(rects, at::kInt).view({batch, 3, 4}), 1, height * width}};
    for (at::Tensor& map : reference_input.qkv) map = at::randn({batch, height, width, channels});
    kernels::AttentionInput tuned_input = reference_input;
    tuned_input.windows.rects = tuned_input.windows.rects.to(tuned_.device());
    for (at::Tensor& map : tuned_input.qkv) map = Import(map);
    if (DrawBool()) {
      reference_input.qkv[2] = reference_input.qkv[1];
      tuned_input.qkv[2] = tuned_input.qkv[1];
    }
    Compare(tuned_.Attend(tuned_input), reference_->Attend(reference_input), "output");
    const at::Tensor gradient = at::randn_like(reference_input.qkv[0]);
    const auto actual = tuned_.AttendBackward(tuned_input, Import(gradient));
    const auto expected = reference_->AttendBackward(reference_input, gradient);
    for (size_t i = 0; i < 3; ++i) Compare(actual[i], expected[i], "gradient");
  }

 private:
  bool DrawBool() { return DrawInteger(0, 1) == 1; }

  kernels::GroupNorm MakeRandomNorm(int64_t channels, int64_t groups) {
    return {1 + 0.3 * at::randn({channels}), at::randn({channels}), groups, 1e-5,
            DrawInteger(0, 3) > 0};
  }

  // Compares the convolution `spec` on both implementations, with random optional inputs.
  void CompareConv(const kernels::ConvSpec& spec, const std::vector<at::Tensor>& sources,
                   int64_t in) {
    const auto tuned_conv = tuned_.MakeConv(spec), reference_conv = reference_->MakeConv(spec);
    kernels::ConvInput tuned_input, reference_input;
    std::vector<at::Tensor> tuned_totals, reference_totals;
    for (const at::Tensor& source : sources) {
      tuned_input.sources.push_back(tuned_.Import(source));
      reference_input.sources.push_back(reference_->Import(source));
      reference_totals.push_back(DrawBool() ? at::randn_like(source) : at::Tensor());
      tuned_totals.push_back(Import(reference_totals.back()));
    }
    const at::Tensor sample_output = reference_conv->Forward(reference_input).values;
    const auto draw_rows = [&](at::Tensor kernels::ConvInput::* rows, int64_t columns,
                               double size) {
      reference_input.*rows = size * at::randn({sample_output.size(0), columns});
      tuned_input.*rows = (reference_input.*rows).to(tuned_.device());
    };
    if (spec.norm && DrawBool()) draw_rows(&kernels::ConvInput::scale_shift, 2 * in, 0.3);
    if (DrawBool()) draw_rows(&kernels::ConvInput::bias, sample_output.size(3), 1);
    if (DrawBool()) reference_input.residual = at::randn_like(sample_output);
    tuned_input.residual = Import(reference_input.residual);

    const kernels::Features actual = tuned_conv->Forward(tuned_input),
                            expected = reference_conv->Forward(reference_input);
    Compare(actual.values, expected.values, "output");
    // Check the output's moments through a following normalization, which reads them.
    const kernels::ConvSpec next{
        .norm = MakeRandomNorm(sample_output.size(3), sample_output.size(3) % 4 == 0 ? 4 : 1)};
    Compare(tuned_.MakeConv(next)->Forward({.sources = {actual}}).values,
            reference_->MakeConv(next)->Forward({.sources = {expected}}).values, "moments");

    const at::Tensor gradient = at::randn_like(sample_output);
    tuned_totals = tuned_conv->Backward(tuned_input, Import(gradient), tuned_totals);
    reference_totals = reference_conv->Backward(reference_input, gradient, reference_totals);
    for (size_t i = 0; i < sources.size(); ++i)
      Compare(tuned_totals[i], reference_totals[i], "gradient");
  }

  void Compare(const at::Tensor& actual, const at::Tensor& expected, const char* label) const {
    report_(case_description_ + ": " + label, ComputeRelativeError(actual, expected));
  }

  at::Tensor Import(const at::Tensor& values) const {
    return values.defined() ? tuned_.Import(values).values : values;
  }

  const kernels::Kernels& tuned_;
  const std::shared_ptr<const kernels::Kernels> reference_ =
      kernels::MakeReferenceKernels(at::kCPU);
  Options options_;
  Report report_;
  std::string case_description_;
  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): repeatable on purpose.
};

}  // namespace recon
