#include "server/model/self_check.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "server/kernels/device_loop.h"
#include "server/kernels/reference.h"
#include "server/model/unet_builder.h"
#include "server/tensor/catch_as_status.h"

namespace recon::model {
namespace {

// Maximum relative RMS error. bf16 on a CPU gives under 1%, and an incorrect kernel far more.
constexpr double kTolerance = 0.08;

// Checks device loops as the solvers use them: they contain FFTs, and end on convergence or at the
// iteration limit.
absl::Status CheckDeviceLoops(const Prior& prior) {
  for (const int limit : {2, 9}) {
    const at::Tensor x = at::ones({8}, prior.device()), sum = x.sum();
    const auto halve = [&] { sum.copy_(x.copy_(at::fft_irfft(at::fft_rfft(x)) / 2).sum()); };
    halve();
    tensor::RunToCompletion(kernels::IterateLoop({sum, 0.3, limit, halve}, prior.loop_runner()));
    if (!(std::abs(sum.item<double>() - (limit == 2 ? 1 : 0.25)) < 1e-3)) {
      return absl::InternalError("a loop on the device took the wrong number of iterations");
    }
  }
  return absl::OkStatus();
}

absl::Status CompareWithReference(const Prior& tuned, const Prior& reference) {
  const PriorShape shape = tuned.shape();
  const int64_t side = shape.sample_size > 0 ? shape.sample_size : 32;
  std::vector<std::array<int64_t, 4>> sizes = {{1, 3, side, side}};
  if (shape.any_size()) sizes.push_back({2, 3, 5 * side + shape.size_multiple, 3 * side});
  const at::Generator generator = at::detail::createCPUGenerator(1);
  for (const auto& size : sizes) {
    const at::Tensor x = at::randn(size, generator), c = at::randn(size, generator);
    const auto expected = ComputeOutputAndGradient(reference, x, c);
    for (int run = 0; run <= GraphCache::kRunsBeforeRecording; ++run) {
      const auto actual = ComputeOutputAndGradient(tuned, x, c);
      for (const size_t i : {0, 1}) {
        const auto error = ((actual[i] - expected[i]).norm() / expected[i].norm()).item<double>();
        if (error <= kTolerance) continue;
        return absl::InternalError(
            absl::StrFormat("at %dx%d, the %s differs from the reference operations' by %.0f%%",
                            size[3], size[2], i == 0 ? "output" : "gradient", 100 * error));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::array<at::Tensor, 2> ComputeOutputAndGradient(const Prior& prior, const at::Tensor& x,
                                                   const at::Tensor& cotangent) {
  Prior::Query query{.x = x.to(prior.device()), .keep_activations = true};
  std::vector<at::Tensor> conditions;
  for (int64_t i = 0; i < x.size(0); ++i) {
    conditions.push_back(prior.ComputeCondition(300 + 200 * static_cast<double>(i), {}));
    query.window_phases.push_back(i + 1);
  }
  query.condition = at::cat(conditions);
  const Prior::Prediction prediction = prior.Predict(query);
  return {prediction.output.cpu(), prediction.pullback(cotangent.to(prior.device())).cpu()};
}

absl::StatusOr<CheckedUNet> BuildCheckedUNet(const UNetConfig& config, const StateDict& weights,
                                             std::shared_ptr<const kernels::Kernels> tuned) {
  ASSIGN_OR_RETURN(auto reference,
                   BuildUNet(config, weights, kernels::MakeReferenceKernels(tuned->device())));
  auto checked = tensor::CatchAsStatus([&]() -> absl::StatusOr<CheckedUNet> {
    ASSIGN_OR_RETURN(auto unet, BuildUNet(config, weights, std::move(tuned)));
    RETURN_IF_ERROR(CheckDeviceLoops(*unet));
    RETURN_IF_ERROR(CompareWithReference(*unet, *reference));
    return CheckedUNet{std::move(unet)};
  });
  if (checked.ok()) return checked;
  return CheckedUNet{std::move(reference), checked.status()};
}

}  // namespace recon::model
