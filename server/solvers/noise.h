// Random numbers as a pure function of the arguments, so that concurrent jobs do not affect the
// numbers that a job draws.
#pragma once

#include <ATen/ATen.h>

namespace recon::solvers {

class NoiseGenerator {
 public:
  // These values are mixed into the seed, so renumbering them changes results.
  enum class Purpose : std::uint8_t {
    kStart = 0,
    kStep = 1,
    kKnownPixels = 2,
    kMeasurement = 3,
    kMask = 4,
  };

  // Numbers are generated on `device`. A GPU and a CPU give different sequences.
  explicit NoiseGenerator(uint64_t seed, uint32_t pass = 0, at::Device device = at::kCPU)
      : seed_(seed), pass_(pass), device_(device) {}

  NoiseGenerator WithSeed(uint64_t seed) const { return NoiseGenerator(seed, pass_, device_); }

  // Standard normal, with the shape and device of `like`.
  at::Tensor Normal(int64_t step, Purpose purpose, const at::Tensor& like) const;
  // Uniform on [0, 1).
  at::Tensor Uniform(Purpose purpose, at::IntArrayRef sizes) const;

 private:
  at::Generator MakeGenerator(int64_t step, Purpose purpose) const;

  uint64_t seed_;
  uint32_t pass_;
  at::Device device_;
};

}  // namespace recon::solvers
