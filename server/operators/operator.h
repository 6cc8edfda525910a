// A linear degradation y = A x, made for one image size and device.
#pragma once

#include <ATen/ATen.h>

#include "server/operators/conjugate_gradients.h"

namespace recon::operators {

// argmin |y - A x|^2 + rho |x - x0|^2, for rho > 0.
struct ProximalProblem {
  at::Tensor y;
  at::Tensor x0;
  double rho = 0;
  // The accepted root mean square error of x, where it is largest. The default is an eighth of an
  // 8-bit level.
  double max_error = 1e-3;
  bool may_overwrite_x0 = false;  // If so, the solution may reuse its memory.
  const kernels::DeviceLoopRunner* loop_runner = nullptr;  // As in IterateLoop.
};

// Immutable and thread-safe. Images are fp32 [C, H, W], and the same operator applies to each
// channel. The unknown x may be larger than the measurement y.
class Operator {
 public:
  // For choosing a solver's defaults.
  enum class Kind : std::uint8_t { kIdentity, kMask, kBlur, kDownscale };

  virtual ~Operator() = default;

  virtual Kind kind() const = 0;
  bool is_mask() const { return kind() == Kind::kMask; }
  // The approximate spectral norm of A.
  virtual double norm() const { return 1; }
  // For a blur, the fraction of frequencies whose gain exceeds about 3%.
  virtual double bandwidth() const { return 1; }

  // Both return a new tensor.
  virtual at::Tensor Apply(const at::Tensor& x) const = 0;
  virtual at::Tensor Adjoint(const at::Tensor& y) const = 0;

  // Sets `x` to the solution of `problem`. It uses conjugate gradients unless it is overridden.
  virtual tensor::Iterations IterateProximal(ProximalProblem problem, at::Tensor& x) const;
  at::Tensor SolveProximal(const at::Tensor& y, const at::Tensor& x0, double rho,
                           const std::stop_token& stop_token = {}) const;

  // Returns an initial estimate of x, computed without the prior.
  virtual at::Tensor ComputeInitialEstimate(const at::Tensor& y) const = 0;
  // Returns the part of `x` that is inside the image bounds.
  virtual at::Tensor CropToImageBounds(const at::Tensor& x) const { return x; }

  // For a mask, [1, H, W] with 1 where a pixel was measured and 0 elsewhere. Otherwise undefined.
  virtual at::Tensor known_mask() const { return {}; }

 protected:
  // A A^T + rho
  virtual LinearMap Gram(double rho) const;
  // A cheap symmetric approximation of the inverse of Gram(rho).
  virtual LinearMap Preconditioner(double rho) const;
};

// Returns `y` with the values where the bool [1, H, W] `measured` is false replaced by those of an
// A x that fits the measured values, whose noise is `sigma`. A smooth fill is not of the form A x,
// so deblurring would cause ringing around it. `y` holds the initial fill.
at::Tensor ExtendMeasurement(const Operator& op, const at::Tensor& y, const at::Tensor& measured,
                             double sigma, const std::stop_token& stop_token = {});

// The root mean square of y - A x over the measured pixels, as a scalar.
at::Tensor ComputeResidualRms(const Operator& op, const at::Tensor& y, const at::Tensor& x);

}  // namespace recon::operators
