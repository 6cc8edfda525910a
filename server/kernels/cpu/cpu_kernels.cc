#include "server/kernels/cpu/cpu_kernels.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/kernels/cpu/attention.h"
#include "server/kernels/cpu/conv.h"
#include "server/kernels/cpu/cpu_context.h"

namespace recon::kernels {
namespace {

class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(Precision precision)
      : precision_(precision),
        context_{&cpu::GetSimdRoutines(precision),
                 precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat} {}

  std::string name() const override { return absl::StrCat("cpu/", context_.simd->target); }
  at::Device device() const override { return at::kCPU; }
  Precision precision() const override { return precision_; }

  Features Import(const at::Tensor& values) const override {
    return {.values = context_.AllocateTensor(values.sizes()).copy_(values)};
  }

  std::unique_ptr<Conv> MakeConv(ConvSpec spec) const override {
    return cpu::MakeConv(context_, std::move(spec));
  }

  at::Tensor Attend(const AttentionInput& input) const override {
    return cpu::Attend(context_, input);
  }

  std::array<at::Tensor, 3> AttendBackward(const AttentionInput& input,
                                           const at::Tensor& gradient) const override {
    return cpu::AttendBackward(context_, input, gradient);
  }

 private:
  Precision precision_;
  cpu::CpuContext context_;
};

}  // namespace

Precision GetFastestCpuPrecision() { return cpu::HasAmx() ? Precision::kBf16 : Precision::kInt16; }

std::shared_ptr<const Kernels> MakeCpuKernels(Precision precision) {
  return std::make_shared<CpuKernels>(precision);
}

}  // namespace recon::kernels
