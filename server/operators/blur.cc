#include "server/operators/blur.h"

#include "server/tensor/dct.h"
#include "server/tensor/fft_convolver.h"
#include "server/tensor/image_ops.h"

namespace recon::operators {
namespace {

// With a mirrored boundary, convolution with a kernel that is symmetric on both axes is nearly
// diagonal in the DCT basis (Ng, Chan and Tang 1999). For a Gaussian, this preconditioner reduces
// the iteration count to a fifth.
LinearMap MakeDctPreconditioner(const at::Tensor& kernel, const Rect& image_bounds, double rho) {
  const auto response = [](int64_t size, int64_t taps) {
    return tensor::SampleDctCosines(size, static_cast<double>(1 - taps) / 2, taps);
  };
  const at::Tensor gains = response(image_bounds.height, kernel.size(0))
                               .mm(kernel)
                               .mm(response(image_bounds.width, kernel.size(1)).t());
  return [row_basis = tensor::MakeDctBasis(image_bounds.height),
          column_basis = tensor::MakeDctBasis(image_bounds.width),
          gram = gains.square() + rho](const at::Tensor& r) {
    return row_basis.t()
        .matmul(row_basis.matmul(r).matmul(column_basis.t()) / gram)
        .matmul(column_basis);
  };
}

// A valid convolution over `padded_bounds_`, which is the image bounds plus a margin. It is
// computed as a circular convolution on a grid that contains `padded_bounds_`, and the wrapped part
// is discarded.
class Blur final : public Operator {
 public:
  Blur(const at::Tensor& kernel, const Rect& image_bounds, BoundaryMode boundary_mode)
      : kernel_(kernel),
        boundary_mode_(boundary_mode),
        image_bounds_(image_bounds),
        padded_bounds_{-(kernel.size(0) - 1) / 2, -(kernel.size(1) - 1) / 2,
                       image_bounds.height + kernel.size(0) - 1,
                       image_bounds.width + kernel.size(1) - 1},
        convolver_(padded_bounds_, kernel.device()),
        // The flipped kernel gives a correlation, which puts the valid part at the origin.
        adjoint_spectrum_(convolver_.ComputeSpectrum(kernel.flip({0, 1}))),
        spectrum_(adjoint_spectrum_.conj_physical()),
        power_(tensor::ComputePower(spectrum_)) {}

  Kind kind() const override { return Kind::kBlur; }
  double bandwidth() const override { return (power_ > 1e-3).to(at::kFloat).mean().item<double>(); }

  at::Tensor Apply(const at::Tensor& x) const override {
    return convolver_.Filter(
        boundary_mode_ == BoundaryMode::kOpen ? x : tensor::CropWithReflection(x, padded_bounds_),
        spectrum_, image_bounds_);
  }

  at::Tensor Adjoint(const at::Tensor& y) const override {
    const at::Tensor padded = convolver_.Filter(y, adjoint_spectrum_, padded_bounds_);
    return boundary_mode_ == BoundaryMode::kOpen
               ? padded
               : tensor::CropWithReflectionAdjoint(padded, padded_bounds_, image_bounds_);
  }

  at::Tensor ComputeInitialEstimate(const at::Tensor& y) const override {
    return boundary_mode_ == BoundaryMode::kOpen ? tensor::CropWithReflection(y, padded_bounds_)
                                                 : y;
  }

  at::Tensor CropToImageBounds(const at::Tensor& x) const override {
    return boundary_mode_ == BoundaryMode::kOpen
               ? tensor::Crop(x, {-padded_bounds_.y, -padded_bounds_.x, image_bounds_.height,
                                  image_bounds_.width})
               : x;
  }

 private:
  LinearMap Gram(double rho) const override {
    return boundary_mode_ == BoundaryMode::kOpen ? MakeSpectralFilter(power_ + rho)
                                                 : Operator::Gram(rho);
  }

  LinearMap Preconditioner(double rho) const override {
    if (boundary_mode_ == BoundaryMode::kMirrored && kernel_.is_cpu() &&
        kernel_.allclose(kernel_.flip(0)) && kernel_.allclose(kernel_.flip(1))) {
      return MakeDctPreconditioner(kernel_, image_bounds_, rho);
    }
    return MakeSpectralFilter((power_ + rho).reciprocal_());
  }

  LinearMap MakeSpectralFilter(const at::Tensor& spectrum) const {
    return [this, spectrum](const at::Tensor& r) {
      return convolver_.Filter(r, spectrum, image_bounds_);
    };
  }

  at::Tensor kernel_;
  BoundaryMode boundary_mode_;
  Rect image_bounds_, padded_bounds_;  // Both are in the coordinates of y.
  tensor::FftConvolver convolver_;
  at::Tensor adjoint_spectrum_, spectrum_, power_;
};

}  // namespace

std::shared_ptr<const Operator> MakeBlur(const at::Tensor& kernel, const Rect& image_bounds,
                                         BoundaryMode boundary_mode) {
  return std::make_shared<Blur>(kernel, image_bounds, boundary_mode);
}

}  // namespace recon::operators
