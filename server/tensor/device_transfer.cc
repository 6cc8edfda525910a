#include "server/tensor/device_transfer.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <utility>

namespace recon::tensor {

at::Tensor CopyToDeviceAsync(const at::Tensor& tensor, at::Device device) {
  return device.is_cpu() ? tensor : tensor.pin_memory().to(device, /*non_blocking=*/true);
}

DeferredHostCopy::DeferredHostCopy(at::Tensor tensor) : tensor_(std::move(tensor)) {
  if (tensor_.is_cpu()) return;
  const at::Device device = tensor_.device();
  tensor_ = tensor_.contiguous();
  ready_event_ = std::make_shared<c10::Event>(device.type());
  ready_event_->record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

at::Tensor DeferredHostCopy::Get() const {
  if (ready_event_ == nullptr) return tensor_;
  const at::Device device = tensor_.device();
  ready_event_->synchronize();
  // Use the high-priority stream pool, because graphs are captured on a stream of the other pool.
  const c10::StreamGuard stream_guard(
      c10::impl::VirtualGuardImpl(device.type())
          .getStreamFromGlobalPool(device, /*isHighPriority=*/true));
  return tensor_.cpu();
}

}  // namespace recon::tensor
