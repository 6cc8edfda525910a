#include "server/operators/downscale.h"

#include "server/tensor/image_ops.h"

namespace recon::operators {
namespace {

// A A^T is within a small factor of a multiple of the identity, so the solve converges in a few
// iterations; for the area filter, in one.
class Downscale final : public Operator {
 public:
  Downscale(int64_t factor, DownscaleFilter filter) : factor_(factor), filter_(filter) {}

  Kind kind() const override { return Kind::kDownscale; }
  double norm() const override { return 1 / static_cast<double>(factor_); }

  at::Tensor Apply(const at::Tensor& x) const override {
    if (filter_ == DownscaleFilter::kArea) return tensor::DownsampleArea(x, factor_);
    return tensor::Resize(x, x.size(1) / factor_, x.size(2) / factor_);
  }

  at::Tensor Adjoint(const at::Tensor& y) const override {
    if (filter_ == DownscaleFilter::kArea) {
      return (y / (factor_ * factor_)).repeat_interleave(factor_, 1).repeat_interleave(factor_, 2);
    }
    return at::_upsample_bicubic2d_aa_backward(
        y.unsqueeze(0), {y.size(1), y.size(2)},
        {1, y.size(0), factor_ * y.size(1), factor_ * y.size(2)}, false)[0];
  }

  at::Tensor ComputeInitialEstimate(const at::Tensor& y) const override {
    return tensor::Resize(y, factor_ * y.size(1), factor_ * y.size(2));
  }

 private:
  int64_t factor_;
  DownscaleFilter filter_;
};

}  // namespace

std::shared_ptr<const Operator> MakeDownscale(int64_t factor, DownscaleFilter filter) {
  return std::make_shared<Downscale>(factor, filter);
}

}  // namespace recon::operators
