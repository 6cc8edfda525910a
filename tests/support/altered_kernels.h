#pragma once

#include <utility>

#include "server/kernels/reference.h"

namespace recon {

// Delegates to the CPU reference operations, so that a test can override one of them.
class AlteredKernels : public kernels::Kernels {
 public:
  std::string name() const override { return "altered"; }
  at::Device device() const override { return at::kCPU; }
  kernels::Precision precision() const override { return kernels::Precision::kFp32; }
  kernels::Features Import(const at::Tensor& values) const override {
    return reference_->Import(values);
  }
  std::unique_ptr<kernels::Conv> MakeConv(kernels::ConvSpec spec) const override {
    return reference_->MakeConv(std::move(spec));
  }
  at::Tensor Attend(const kernels::AttentionInput& input) const override {
    return reference_->Attend(input);
  }
  std::array<at::Tensor, 3> AttendBackward(const kernels::AttentionInput& input,
                                           const at::Tensor& gradient) const override {
    return reference_->AttendBackward(input, gradient);
  }

 private:
  std::shared_ptr<const kernels::Kernels> reference_ = kernels::MakeReferenceKernels(at::kCPU);
};

}  // namespace recon
