// Host-device transfers that do not synchronize with the GPU's work queue, which would leave the
// GPU idle. For the CPU device they return the tensor unchanged.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>

#include <memory>

namespace recon::tensor {

// Enqueues a copy of the CPU tensor `tensor` to `device`.
at::Tensor CopyToDeviceAsync(const at::Tensor& tensor, at::Device device);

// A tensor that can be copied to the host later. It must not be modified after construction.
class DeferredHostCopy {
 public:
  DeferredHostCopy() = default;
  explicit DeferredHostCopy(at::Tensor tensor);

  bool defined() const { return tensor_.defined(); }
  // Returns whether the device has finished computing the tensor.
  bool ready() const { return ready_event_ == nullptr || ready_event_->query(); }
  // Returns the tensor on the CPU. Copies on a separate stream, so it waits only for work that was
  // enqueued before construction. Thread-safe.
  at::Tensor Get() const;

 private:
  at::Tensor tensor_;
  std::shared_ptr<c10::Event> ready_event_;
};

}  // namespace recon::tensor
