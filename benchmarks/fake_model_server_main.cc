// recon-server with a fake model that needs no weights. --model analytic has negligible cost, which
// isolates the overhead outside the network; any other value selects a small U-Net with random
// weights.
#include <ATen/Parallel.h>

#include "server/app/serve.h"
#include "server/kernels/cpu/cpu_kernels.h"
#include "server/model/unet_builder.h"
#include "tests/support/priors.h"

namespace recon {
namespace {

absl::StatusOr<app::Model> LoadFakeModel(const app::ModelOptions& options) {
  if (options.threads) at::set_num_threads(*options.threads);
  if (options.model == "analytic") {
    return app::Model{std::make_unique<GaussianPrior>(GaussianPrior::Options{.sample_size = 32}),
                      "analytic", "fp32", "reference"};
  }
  const model::UNetConfig config = SmallConfig(model::UNetConfig::Family::kDdpm);
  const auto kernels = kernels::MakeCpuKernels();
  return app::Model{
      GetValueOrThrow(model::BuildUNet(config, model::MakeRandomWeights(config, 1), kernels)),
      "small", kernels::GetPrecisionName(kernels->precision()), kernels->name()};
}

}  // namespace
}  // namespace recon

int main(int argc, char** argv) { return recon::app::ServerMain(argc, argv, recon::LoadFakeModel); }
