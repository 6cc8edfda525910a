// Runs only the U-Net, for the peer comparison scripts to check and time. Images are raw fp32
// [C, H, W].
//
// Each line on standard input, "forward" or "gradient", runs one evaluation and prints its duration
// in seconds, so that a script can alternate between recon and a peer implementation. With
// --denoise, each line is a noise level instead, so that a peer's solver can use this network.
#include <CLI/CLI.hpp>
#include <iostream>

#include "absl/time/clock.h"
#include "common/files.h"
#include "common/status.h"
#include "server/app/load_model.h"
#include "server/model/evaluation.h"

namespace recon {
namespace {

struct Flags {
  app::ModelOptions model{.device = "cpu"};
  int64_t height = 32;
  int64_t width = 32;
  double t = 100;
  int64_t phase = 0;
  model::DenoiseTask task;
  std::string check_directory;
  std::string denoise_path;
};

at::Tensor LoadImage(const Flags& flags, const std::filesystem::path& path) {
  return at::from_file(path.string(), false, 3 * flags.height * flags.width)
      .view({3, flags.height, flags.width});
}

absl::Status SaveImage(const std::filesystem::path& path, const at::Tensor& image) {
  return WriteFile(path, {static_cast<const char*>(image.const_data_ptr()), image.nbytes()});
}

// Runs one forward and backward pass on the files in `flags.check_directory`.
absl::Status WriteOutputAndGradient(const Flags& flags, const model::Prior& unet) {
  const std::filesystem::path directory = flags.check_directory;
  const model::Prior::Prediction prediction =
      unet.Predict({LoadImage(flags, directory / "x").unsqueeze(0),
                    unet.ComputeCondition(flags.t, flags.task),
                    {flags.phase},
                    true,
                    LoadImage(flags, directory / "mask").narrow(0, 0, 1).unsqueeze(0)});
  RETURN_IF_ERROR(SaveImage(directory / "output", prediction.output));
  return SaveImage(directory / "gradient",
                   prediction.pullback(LoadImage(flags, directory / "cotangent").unsqueeze(0)));
}

// Times complete evaluations as a solver step runs them: tiled, and including the time embedding.
void TimeEvaluations(const Flags& flags, const model::Prior& unet) {
  const at::Tensor x = at::randn({3, flags.height, flags.width});
  for (std::string line; std::getline(std::cin, line);) {
    const absl::Time start = absl::Now();
    model::DenoiseRequest request{x, model::NoiseLevel::AtTime(flags.t)};
    if (line == "gradient") request.cotangent = &model::Denoised::x0;
    model::Evaluation evaluation(unet, request, flags.phase);
    evaluation.Finish();
    evaluation.Denoise();
    evaluation.Pullback();
    std::cout << absl::ToDoubleSeconds(absl::Now() - start) << '\n' << std::flush;
  }
}

absl::Status ServeDenoiseRequests(const Flags& flags, const model::Prior& unet) {
  int64_t phase = 0;
  for (double sigma = 0; std::cin >> sigma;) {
    const model::NoiseLevel level = model::NoiseLevel::AtSigma(sigma);
    model::Evaluation evaluation(
        unet, {LoadImage(flags, flags.denoise_path) * level.signal(), level}, phase++);
    evaluation.Finish();
    RETURN_IF_ERROR(SaveImage(flags.denoise_path, evaluation.Denoise().x0));
    std::cout << "done\n" << std::flush;
  }
  return absl::OkStatus();
}

absl::Status RunSelectedMode(const Flags& flags) {
  ASSIGN_OR_RETURN(const app::Model model, app::LoadModel(flags.model));
  if (!flags.check_directory.empty()) {
    return WriteOutputAndGradient(flags, model.prior->SelectNetwork(flags.task));
  }
  if (!flags.denoise_path.empty()) return ServeDenoiseRequests(flags, *model.prior);
  TimeEvaluations(flags, *model.prior);
  return absl::OkStatus();
}

}  // namespace
}  // namespace recon

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  recon::Flags flags;
  CLI::App app("Checks or times the U-Net.");
  recon::app::AddModelFlags(app, flags.model);
  app.add_option("--height", flags.height);
  app.add_option("--width", flags.width);
  app.add_option("--t", flags.t);
  app.add_option("--phase", flags.phase, "Phase of the attention window offsets");
  app.add_flag("--blur", flags.task.is_blur);
  app.add_flag("--mask", flags.task.is_mask);
  app.add_option("--downscale-factor", flags.task.downscale_factor);
  app.add_flag("--camera-noise", flags.task.is_camera_noise);
  app.add_option("--aliasing", flags.task.aliasing);
  app.add_option("--measurement-sigma", flags.task.measurement_sigma);
  app.add_option("--check", flags.check_directory,
                 "Directory from which to read x, cotangent and mask, and in which to write output "
                 "and gradient");
  app.add_option("--denoise", flags.denoise_path,
                 "Image file to denoise in place at the noise level of each input line");
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = recon::RunSelectedMode(flags);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
