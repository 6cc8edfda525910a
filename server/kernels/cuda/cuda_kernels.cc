#include "server/kernels/cuda/cuda_kernels.h"

#include <c10/cuda/CUDAException.h>

#include "server/kernels/cuda/attention.h"
#include "server/kernels/cuda/conv.h"
#include "server/kernels/cuda/device.h"
#include "server/kernels/cuda/graphs.h"

namespace recon::kernels {
namespace {

class CudaKernels final : public Kernels {
 public:
  explicit CudaKernels(bool fused) : fused_(fused) {}

  std::string name() const override { return fused_ ? "cuda/hopper" : "cuda/cudnn"; }
  at::Device device() const override { return at::kCUDA; }
  Precision precision() const override { return Precision::kBf16; }
  int64_t batch_pixels() const override { return 700'000; }
  const DeviceLoopRunner* loop_runner() const override { return loop_runner_.get(); }

  Features Import(const at::Tensor& values) const override {
    const int64_t channels = values.size(3);
    const at::Tensor map =
        at::zeros({values.size(0), values.size(1), values.size(2), RoundUp(channels, cuda::kLane)},
                  at::device(at::kCUDA).dtype(at::kBFloat16));
    map.narrow(3, 0, channels).copy_(values);
    return {map};
  }

  std::unique_ptr<Conv> MakeConv(ConvSpec spec) const override {
    return cuda::MakeConv(spec, fused_);
  }

  at::Tensor Attend(const AttentionInput& input) const override { return cuda::Attend(input); }

  std::array<at::Tensor, 3> AttendBackward(const AttentionInput& input,
                                           const at::Tensor& gradient) const override {
    return cuda::AttendBackward(input, gradient);
  }

  std::function<void()> Record(const std::function<void()>& work) const override {
    return cuda::Record(work);
  }

 private:
  bool fused_;
  std::unique_ptr<DeviceLoopRunner> loop_runner_ = cuda::MakeLoopRunner();
};

}  // namespace

bool HasCudaKernels() {
  if (!at::hasCUDA()) return false;
  int major = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  return major >= 8;
}

std::shared_ptr<const Kernels> MakeCudaKernels(CudaConvolutions convolutions) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return std::make_shared<CudaKernels>(convolutions == CudaConvolutions::kFused &&
                                       cuda::GetLaunchContext().hopper);
}

}  // namespace recon::kernels
