#include "server/operators/operator.h"

#include <algorithm>
#include <cmath>

namespace recon::operators {

// In the form x0 + A^T (A A^T + rho)^-1 (y - A x0), which keeps its precision at small rho.
tensor::Iterations Operator::IterateProximal(ProximalProblem problem, at::Tensor& x) const {
  const auto& [y, x0, rho, max_error, may_overwrite_x0, loop_runner] = problem;
  // The iteration holds about ten images in memory, so a large image is solved per channel.
  constexpr int64_t kMaxJointValueCount = 1 << 22;
  if (y.size(0) > 1 && y.numel() > kMaxJointValueCount) {
    x = may_overwrite_x0 ? x0 : x0.new_empty(x0.sizes());
    for (int64_t c = 0; c < y.size(0); ++c) {
      at::Tensor channel;
      co_yield std::ranges::elements_of(
          IterateProximal({y.narrow(0, c, 1), x0.narrow(0, c, 1), rho, max_error,
                           /*may_overwrite_x0=*/false, loop_runner},
                          channel));
      x.narrow(0, c, 1).copy_(channel);
    }
    co_return;
  }
  // The preconditioned residual estimates the squared error of x. That error is concentrated at the
  // border, so the tolerance scales with the border length and not with the area.
  const auto count = static_cast<double>(y.numel());
  const LinearSystem system{
      .apply = Gram(rho),
      .precondition = Preconditioner(rho),
      .tolerance = max_error * max_error * std::min(count, 50 * std::sqrt(count)),
      .max_iterations = 300,
      .loop_runner = loop_runner};
  at::Tensor w;
  co_yield std::ranges::elements_of(IterateConjugateGradients(system, y - Apply(x0), w));
  x = Adjoint(w).contiguous().add_(x0);
}

at::Tensor Operator::SolveProximal(const at::Tensor& y, const at::Tensor& x0, double rho,
                                   const std::stop_token& stop_token) const {
  at::Tensor x;
  tensor::RunToCompletion(IterateProximal({y, x0, rho}, x), stop_token);
  return x;
}

LinearMap Operator::Gram(double rho) const {
  return [this, rho](const at::Tensor& r) { return at::add(Apply(Adjoint(r)), r, rho); };
}

LinearMap Operator::Preconditioner(double rho) const {
  return [gain = norm() * norm() + rho](const at::Tensor& r) { return r / gain; };
}

at::Tensor ExtendMeasurement(const Operator& op, const at::Tensor& y, const at::Tensor& measured,
                             double sigma, const std::stop_token& stop_token) {
  constexpr double kDetailStd = 0.3;  // Of the detail that a blur removes, on -1..1.
  constexpr double kMinSigma = 0.01;
  constexpr int kIterationCount = 20;
  const double rho = std::pow(std::max(sigma, kMinSigma) / kDetailStd, 2);
  const auto apply_normal_matrix = [&](const at::Tensor& x) {
    return at::add(op.Adjoint(op.Apply(x) * measured), x, rho);
  };
  std::vector<at::Tensor> channels;  // One at a time, which bounds the memory.
  for (const at::Tensor& channel : y.split(1)) {
    const at::Tensor initial = op.Apply(op.ComputeInitialEstimate(channel));
    const at::Tensor correction = SolveConjugateGradients(
        {.apply = apply_normal_matrix, .tolerance = 1e-10, .max_iterations = kIterationCount},
        op.Adjoint((channel - initial) * measured), stop_token);
    channels.push_back(at::where(measured, channel, (initial + op.Apply(correction)).clamp(-1, 1)));
  }
  return at::cat(channels);
}

at::Tensor ComputeResidualRms(const Operator& op, const at::Tensor& y, const at::Tensor& x) {
  const at::Tensor square = op.Apply(x).sub_(y).square_().mean(), known_mask = op.known_mask();
  return (known_mask.defined() ? square / known_mask.mean() : square).sqrt();
}

}  // namespace recon::operators
