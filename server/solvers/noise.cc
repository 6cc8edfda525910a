#include "server/solvers/noise.h"

#include <ATen/CPUGeneratorImpl.h>

#include <array>
#include <random>

namespace recon::solvers {

at::Generator NoiseGenerator::MakeGenerator(int64_t step, Purpose purpose) const {
  std::seed_seq mixer{static_cast<uint32_t>(seed_), static_cast<uint32_t>(seed_ >> 32), pass_,
                      static_cast<uint32_t>(step), static_cast<uint32_t>(purpose)};
  std::array<uint32_t, 1> mixed{};  // ATen's CPU generator uses only 32 bits of its seed.
  mixer.generate(mixed.begin(), mixed.end());
  if (device_.is_cpu()) return at::detail::createCPUGenerator(mixed[0]);
  at::Generator generator = at::detail::getCUDAHooks().getNewGenerator(device_.index());
  generator.set_current_seed(mixed[0]);
  return generator;
}

at::Tensor NoiseGenerator::Normal(int64_t step, Purpose purpose, const at::Tensor& like) const {
  return at::randn(like.sizes(), MakeGenerator(step, purpose), device_).to(like.device());
}

at::Tensor NoiseGenerator::Uniform(Purpose purpose, at::IntArrayRef sizes) const {
  return at::rand(sizes, MakeGenerator(0, purpose), device_);
}

}  // namespace recon::solvers
