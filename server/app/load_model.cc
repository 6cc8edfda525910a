#include "server/app/load_model.h"

#include <ATen/Parallel.h>

#include <iostream>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "common/flags.h"
#include "common/status.h"
#include "server/app/cgroup_limits.h"
#include "server/kernels/cpu/cpu_kernels.h"
#include "server/kernels/cuda/cuda_kernels.h"
#include "server/kernels/reference.h"
#include "server/model/self_check.h"
#include "server/model/unet_builder.h"
#include "server/model/weights/safetensors.h"

namespace recon::app {
namespace {

absl::StatusOr<std::shared_ptr<const kernels::Kernels>> ChooseGpuKernels(
    std::optional<kernels::Precision> requested) {
  const kernels::Precision fastest =
      kernels::HasCudaKernels() ? kernels::Precision::kBf16 : kernels::Precision::kFp32;
  if (requested.value_or(fastest) == kernels::Precision::kFp32)
    return kernels::MakeReferenceKernels(at::kCUDA);
  // The fused kernel is not used until tests/gpu/run.sh shows that it is faster than cuDNN.
  if (requested.value_or(fastest) == fastest)
    return kernels::MakeCudaKernels(kernels::CudaConvolutions::kCudnn);
  return absl::InvalidArgumentError(absl::StrFormat(
      "--precision: this GPU does not run %s; use auto, which is %s here",
      kernels::GetPrecisionName(requested.value_or(fastest)), kernels::GetPrecisionName(fastest)));
}

absl::StatusOr<std::shared_ptr<const kernels::Kernels>> ChooseKernels(const ModelOptions& options) {
  at::set_num_threads(options.threads.value_or(std::min(at::get_num_threads(), ReadCpuLimit())));
  if (options.device != "cpu" && at::hasCUDA()) return ChooseGpuKernels(options.precision);
  if (options.device == "cuda") {
    return absl::FailedPreconditionError(
        at::detail::getCUDAHooks().hasCUDART()
            ? "--device cuda: found no NVIDIA GPU with a driver for CUDA 13"
            : "--device cuda: this build has the CPU LibTorch; run ./dev build on the machine with "
              "the GPU");
  }
  return kernels::MakeCpuKernels(options.precision.value_or(kernels::GetFastestCpuPrecision()));
}

// Prints one line per 10% of progress, which suits both a log file and a terminal.
auto MakeDownloadReporter() {
  return
      [reported_tenths = int64_t{0}](const std::string& file, int64_t done, int64_t total) mutable {
        const int64_t tenths = 10 * done / std::max<int64_t>(total, 1);
        if (total < 1'000'000 || std::exchange(reported_tenths, tenths) == tenths) return;
        std::cerr << absl::StrFormat("downloading %s: %3d%% of %d MB\n", file, 10 * tenths,
                                     total / 1'000'000);
      };
}

model::HubOptions MakeHubOptions() {
  model::HubOptions hub = model::HubOptions::FromEnvironment();
  hub.on_progress = MakeDownloadReporter();
  return hub;
}

// The checksum only has to distinguish models; it need not resist forgery.
std::string ComputeWeightsChecksum(const model::StateDict& weights) {
  absl::crc32c_t sum{0};
  for (const auto& [name, values] : weights) {
    sum = absl::ExtendCrc32c(sum, {static_cast<const char*>(values.data_ptr()), values.nbytes()});
  }
  return absl::StrCat(sum);
}

absl::StatusOr<model::CheckedUNet> BuildNetwork(model::Checkpoint checkpoint,
                                                std::shared_ptr<const kernels::Kernels> kernels) {
  if (kernels->device().is_cuda() && kernels->precision() != kernels::Precision::kFp32) {
    return model::BuildCheckedUNet(checkpoint.config, checkpoint.weights, std::move(kernels));
  }
  ASSIGN_OR_RETURN(auto unet, model::BuildUNet(checkpoint.config, std::move(checkpoint.weights),
                                               std::move(kernels)));
  return model::CheckedUNet{std::move(unet)};
}

absl::StatusOr<Model> LoadModelWithKernels(const std::string& name,
                                           std::shared_ptr<const kernels::Kernels> kernels) {
  ASSIGN_OR_RETURN(model::Checkpoint checkpoint, model::LoadCheckpoint(name, MakeHubOptions()));
  std::string id = ComputeWeightsChecksum(checkpoint.weights);
  ASSIGN_OR_RETURN(model::CheckedUNet built,
                   BuildNetwork(std::move(checkpoint), std::move(kernels)));
  const kernels::Kernels& selected_kernels = built.unet->kernels();
  return Model{std::move(built.unet), std::move(id),
               kernels::GetPrecisionName(selected_kernels.precision()), selected_kernels.name(),
               built.rejection};
}

}  // namespace

void AddModelFlags(CLI::App& app, ModelOptions& options) {
  app.add_option(
      "--model", options.model,
      "photo (built in), general, ffhq, a Hugging Face repository, or a local file or directory");
  app.add_option("--device", options.device)->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  std::map<std::string, std::optional<kernels::Precision>> precisions = {{"auto", std::nullopt}};
  for (const kernels::Precision precision : kernels::kPrecisions)
    precisions[kernels::GetPrecisionName(precision)] = precision;
  app.add_option_function<std::string>(
         "--precision",
         [&options, precisions](const std::string& name) {
           options.precision = precisions.at(name);
         },
         "Of the network's products. Default: auto, the fastest on this device")
      ->check(CLI::IsMember(precisions));
  AddNumber(app, "--threads", options.threads, "Default: the cores, or the container's CPU limit")
      ->check(CLI::Range(1, 1024));
}

absl::Status DownloadModel(const std::string& model, bool lpips) {
  RETURN_IF_ERROR(
      AddErrorContext("--model " + model, model::LocateModel(model, MakeHubOptions()).status()));
  return lpips ? AddErrorContext("--lpips", model::LocateLpipsTrunk(MakeHubOptions()).status())
               : absl::OkStatus();
}

absl::StatusOr<Model> LoadModel(const ModelOptions& options) {
  ASSIGN_OR_RETURN(const auto kernels, ChooseKernels(options));
  return AddErrorContext("--model " + options.model, LoadModelWithKernels(options.model, kernels));
}

absl::StatusOr<image_metrics::Lpips> LoadLpips() {
  ASSIGN_OR_RETURN(const auto path, model::LocateLpipsTrunk(MakeHubOptions()));
  ASSIGN_OR_RETURN(const model::StateDict trunk,
                   model::ReadSafetensors(path, image_metrics::Lpips::kPrefix));
  return image_metrics::Lpips::Make(trunk);
}

}  // namespace recon::app
