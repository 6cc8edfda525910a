#include <iostream>
#include <utility>

#include "server/kernels/cuda/cuda_kernels.h"
#include "server/kernels/reference.h"
#include "server/model/unet_builder.h"
#include "server/model/weights/built_in.h"
#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/downscale.h"
#include "server/operators/mask.h"
#include "server/tensor/image_ops.h"
#include "tests/gpu/gpu.h"
#include "tests/support/value_or_throw.h"

namespace recon {

std::shared_ptr<const kernels::Kernels> MakeKernelsByName(const std::string& name) {
  if (!kernels::HasCudaKernels()) return kernels::MakeReferenceKernels(at::kCPU);
  if (name == "reference") return kernels::MakeReferenceKernels(at::kCUDA);
  return kernels::MakeCudaKernels(name == "fused" ? kernels::CudaConvolutions::kFused
                                                  : kernels::CudaConvolutions::kCudnn);
}

const std::pair<model::UNetConfig, model::StateDict>& GetModelByName(const std::string& name) {
  static std::map<std::string, std::pair<model::UNetConfig, model::StateDict>> models;
  if (models.contains(name)) return models[name];
  if (name == "photo") {
    model::Checkpoint checkpoint = GetValueOrThrow(model::ReadBuiltInCheckpoint());
    return models[name] = {checkpoint.config, std::move(checkpoint.weights)};
  }
  model::UNetConfig config =
      name == "ffhq" ? model::MakeAdmFfhqConfig() : model::MakeDdpmCifarConfig();
  if (!kernels::HasCudaKernels()) config.sample_size = 32;
  return models[name] = {config, model::MakeRandomWeights(config, 1)};
}

std::unique_ptr<model::UNet> MakeNetworkByName(const std::string& name,
                                               std::shared_ptr<const kernels::Kernels> kernels) {
  const auto& [config, weights] = GetModelByName(name);
  return GetValueOrThrow(model::BuildUNet(config, weights, std::move(kernels)));
}

pipeline::JobRequest MakeDegradedRequest(const std::string& degradation, int64_t height,
                                         int64_t width, const model::Prior& prior) {
  const solvers::NoiseGenerator noise(3);
  const auto make_noise_field = [&](int64_t cell_size) {
    const at::Tensor coarse = at::empty({3, CeilDiv(height, cell_size), CeilDiv(width, cell_size)});
    return tensor::Resize(noise.Normal(cell_size, solvers::NoiseGenerator::Purpose::kStart, coarse),
                          height, width);
  };
  const at::Tensor x =
      (0.5 * make_noise_field(24).sign() + 0.1 * make_noise_field(3)).to(prior.device());
  pipeline::JobRequest request{.sigma = 0.05, .seed = 1};
  if (degradation == "blur") {
    const at::Tensor kernel = GetValueOrThrow(operators::MakeGaussianKernel(2)).to(x.device());
    request.op =
        operators::MakeBlur(kernel, tensor::GetBounds(x),
                            pipeline::ChooseBoundaryMode(prior.shape(), tensor::GetBounds(x)));
  } else if (degradation == "downscale") {
    request.op = operators::MakeDownscale(4, operators::DownscaleFilter::kBicubic);
  } else {
    const at::Tensor known_mask =
        noise.Uniform(solvers::NoiseGenerator::Purpose::kMask, {1, height, width}) > 0.7;
    if (degradation == "box") {
      tensor::Crop(known_mask.fill_(true), {height / 3, width / 3, 12, 12}).fill_(false);
    }
    request.op = operators::MakeMask(known_mask.to(x.device(), at::kFloat));
  }
  request.y = request.op->Apply(degradation == "blur" ? request.op->ComputeInitialEstimate(x) : x);
  request.y.add_(noise.Normal(0, solvers::NoiseGenerator::Purpose::kMeasurement, request.y),
                 request.sigma);
  return request;
}

}  // namespace recon

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::string command = argc >= 2 ? argv[1] : "";
  at::manual_seed(1);
  std::cout << std::unitbuf;
  if (argc >= 3 && (command == "check" || command == "brief")) {
    return recon::RunChecks(argv[2], command == "brief", {argv + 3, argv + argc}) ? 0 : 1;
  }
  if (argc == 2 && command == "evaluations") {
    recon::TimeEvaluations();
  } else if (argc == 3 && command == "jobs") {
    const auto kernels = recon::MakeKernelsByName(argv[2]);
    std::cout << "On " << kernels->name() << '\n';
    recon::TimeJobs(*recon::MakeNetworkByName("photo", kernels),
                    *recon::MakeNetworkByName("ffhq", kernels));
  } else {
    std::cerr
        << "usage: recon-gpu check|brief cudnn|fused [operations|photo|general|ffhq|solvers...]\n"
           "       recon-gpu jobs cudnn|fused\n"
           "       recon-gpu evaluations\n";
    return 2;
  }
}
