#include "server/operators/conjugate_gradients.h"

#include <utility>

namespace recon::operators {

tensor::Iterations IterateConjugateGradients(LinearSystem system, at::Tensor b, at::Tensor& x) {
  const auto dot = [](const at::Tensor& u, const at::Tensor& v) {
    // On a GPU, at::dot would allocate a cuBLAS workspace that outlives a captured loop.
    return u.is_cpu() ? at::dot(u.flatten(), v.flatten()) : (u * v).sum();
  };
  x = at::zeros_like(b);
  const at::Tensor r = std::exchange(b, {}).clone(at::MemoryFormat::Contiguous);
  at::Tensor direction = system.precondition(r).clone();
  const at::Tensor energy = dot(r, direction);
  const auto iterate = [&] {
    {
      const at::Tensor mapped_direction = system.apply(direction);
      const at::Tensor step = energy / dot(direction, mapped_direction);
      x.addcmul_(direction, step);
      r.addcmul_(mapped_direction, step, -1);
    }
    const at::Tensor z = system.precondition(r), next_energy = dot(r, z);
    at::addcmul_out(direction, z, direction, next_energy / energy);
    energy.copy_(next_energy);
  };
  co_yield std::ranges::elements_of(kernels::IterateLoop(
      {energy, system.tolerance, system.max_iterations, iterate}, system.loop_runner));
}

at::Tensor SolveConjugateGradients(LinearSystem system, at::Tensor b,
                                   const std::stop_token& stop_token) {
  at::Tensor x;
  tensor::RunToCompletion(IterateConjugateGradients(std::move(system), std::move(b), x),
                          stop_token);
  return x;
}

}  // namespace recon::operators
