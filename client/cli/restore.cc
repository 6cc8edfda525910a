#include "client/cli/restore.h"

#include <dlfcn.h>

#include <iostream>
#include <random>

#include "absl/strings/str_format.h"
#include "client/cli/outputs.h"
#include "client/cli/progress_bar.h"
#include "client/cli/requests.h"
#include "client/cli/summary.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using absl::StrFormat;

fs::path MakePreviewPath(const RestoreOptions& options, uint32_t step) {
  return fs::path(options.previews) / StrFormat("step-%04d.jpg", step);
}

// out.jpg -> out-SUFFIX
fs::path MakeSiblingPath(const fs::path& output, const std::string& suffix) {
  return output.parent_path() / (output.stem().string() + "-" + suffix);
}

// Nine digits represent a float exactly.
std::string FormatKernelCsv(const v1::Tensor& kernel) {
  std::string text;
  for (int i = 0; i < kernel.values_size(); ++i) {
    absl::StrAppendFormat(&text, "%.9g%c", kernel.values(i),
                          (i + 1) % kernel.width() == 0 ? '\n' : ',');
  }
  return text;
}

std::string FormatBlur(const v1::Blur& blur) {
  if (blur.has_kernel()) {
    const v1::Tensor& kernel = blur.kernel().tensor();
    return StrFormat("a %dx%d kernel", kernel.width(), kernel.height());
  }
  if (blur.has_gaussian_std()) return StrFormat("--gaussian %g", blur.gaussian_std());
  if (blur.has_defocus_radius()) return StrFormat("--defocus %g", blur.defocus_radius());
  return StrFormat("--motion %g,%g", blur.motion().length(), blur.motion().angle());
}

absl::Status ReportResult(const RestoreOptions& options, const fs::path& output,
                          const v1::Result& result) {
  if (result.already_sharp()) {
    return PrintJobResult(options.job, result,
                          output.string() + ": no blur detected; the image is unchanged", output);
  }
  if (result.blur_unidentified()) {
    return PrintJobResult(options.job, result,
                          output.string() +
                              ": could not estimate the blur; the image is unchanged. Specify the "
                              "blur, or a --region with distinct edges",
                          output);
  }
  const bool detects = options.job.degradation.detect;
  if (detects && result.total_steps() == 0) {
    return PrintJobResult(options.job, result,
                          output.string() + ": no damage detected; the image is unchanged", output);
  }
  if (result.has_suggested_blur()) {
    WriteLine(
        std::cerr,
        StrFormat("recon: %s: used the specified blur, but %s fits the image better",
                  options.job.input,
                  result.suggested_blur().has_kernel() ? "the kernel rotated by 180 degrees"
                                                       : FormatBlur(result.suggested_blur())));
  }
  if (result.misfit()) {
    WriteLine(std::cerr, StrFormat("recon: %s does not fit the measurement: its residual is %.3g, "
                                   "and the noise %.3g. Check "
                                   "--noise and the degradation, or try another solver",
                                   output.string(), result.residual(), result.noise()));
  }
  std::string text = output.string() + ": ";
  if (result.page_count() > 1) absl::StrAppend(&text, result.page_count(), " pages; ");
  if (detects)
    absl::StrAppend(&text, "detected ", result.missing_pixel_count(), " damaged pixels; ");
  if (result.has_estimated_blur()) {
    absl::StrAppend(&text, "estimated ", FormatBlur(result.estimated_blur()), "; ");
  }
  if (result.solver().gamma() > 1) absl::StrAppend(&text, "gamma ", result.solver().gamma(), "; ");
  absl::StrAppendFormat(&text, "%s, %d steps in %.1f s, ", GetSolverFlagName(result.solver()),
                        result.total_steps(), result.run_seconds());
  if (options.task != RestoreTask::kSample) {
    const bool is_camera_noise = result.solver().noise_model() == v1::NOISE_MODEL_CAMERA;
    absl::StrAppendFormat(&text, "%snoise %.3g, residual %.3g, ", is_camera_noise ? "camera " : "",
                          result.noise(), result.residual());
  }
  return PrintJobResult(options.job, result, absl::StrCat(text, "seed ", result.seed()), output);
}

absl::Status RunJob(const Client& client, const v1::ReconstructRequest& request,
                    const RestoreOptions& options, const fs::path& output,
                    const std::function<void(double)>& on_progress = {}) {
  const auto restored = client.Reconstruct(request, [&](const v1::ReconstructResponse& update) {
    on_progress ? on_progress(update.progress().fraction()) : ShowJobProgress(update);
    const std::string& preview = update.progress().preview_jpeg();
    if (preview.empty()) return absl::OkStatus();
    return WriteFile(MakePreviewPath(options, update.progress().step()), preview);
  });
  if (!on_progress) ClearStatusLine();
  RETURN_IF_ERROR(restored.status());
  RETURN_IF_ERROR(WriteOutput(output, restored->image));
  if (!options.mask_out.empty()) RETURN_IF_ERROR(WriteOutput(options.mask_out, restored->mask));
  const v1::Result& result = restored->result;
  if (!options.kernel_out.empty() && result.has_estimated_blur()) {
    RETURN_IF_ERROR(WriteOutput(options.kernel_out,
                                FormatKernelCsv(result.has_parametric_kernel()
                                                    ? result.parametric_kernel()
                                                    : result.estimated_blur().kernel().tensor())));
  }
  return ReportResult(options, output, result);
}

absl::StatusOr<WriteSummaryFunction> LoadSummaryModule() {
  void* module = dlopen("librecon_summary.so", RTLD_LAZY);
  const void* entry = module != nullptr ? dlsym(module, "kReconWriteSummary") : nullptr;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc's dlerror message is thread-local.
  if (entry == nullptr) return absl::InternalError(absl::StrCat("--samples: ", dlerror()));
  return *static_cast<const WriteSummaryFunction*>(entry);
}

absl::Status RunSamples(const Client& client, v1::ReconstructRequest request,
                        const RestoreOptions& options) {
  if (request.solver().has_admm()) {
    return absl::InvalidArgumentError(
        "--samples: admm is deterministic; every seed gives the same image");
  }
  if (options.job.output.path == kStandardStream) {
    return absl::InvalidArgumentError(
        "--samples: writes multiple files; --output must be a file path, not -");
  }
  SummaryFiles files{.mean = options.job.output.path,
                     .map = MakeSiblingPath(options.job.output.path, "std.png")};
  ASSIGN_OR_RETURN(files.encode_options.format, ResolveOutputFormat(options.job.output));
  if (options.job.output.jpeg_quality > 0)
    files.encode_options.jpeg_quality = options.job.output.jpeg_quality;
  RETURN_IF_ERROR(CheckJobOutput(options.job, files.map));
  for (uint32_t i = 1; i <= options.samples; ++i) {
    files.samples.push_back(
        MakeSiblingPath(files.mean, absl::StrCat(i, files.mean.extension().string())));
    RETURN_IF_ERROR(CheckJobOutput(options.job, files.samples.back()));
  }
  ASSIGN_OR_RETURN(const WriteSummaryFunction write_summary, LoadSummaryModule());

  uint64_t seed = options.job.seed.value_or(std::random_device()());
  for (const fs::path& path : files.samples) {
    request.set_seed(seed++);
    RETURN_IF_ERROR(RunJob(client, request, options, path));
  }
  ASSIGN_OR_RETURN(const float max_deviation, write_summary(files));
  (options.job.json ? std::cerr : std::cout)
      << StrFormat("%s: the mean\n%s: the standard deviation, at most %.3g; white is %g or more\n",
                   options.job.output.path, files.map.string(), max_deviation, kWhiteDeviation);
  return absl::OkStatus();
}

}  // namespace

absl::Status RestoreImage(const Client& client, const RestoreOptions& options,
                          const std::function<void(double)>& on_progress) {
  ASSIGN_OR_RETURN(const auto request, MapToInvalidArgument(MakeReconstructRequest(options)));
  RETURN_IF_ERROR(CheckJobOutput(options.job, options.job.output.path));
  if (!options.kernel_out.empty()) {
    RETURN_IF_ERROR(CheckExtraOutput(options.job, "--kernel-out", options.kernel_out));
  }
  if (!options.mask_out.empty()) {
    RETURN_IF_ERROR(CheckExtraOutput(options.job, "--mask-out", options.mask_out));
  }
  if (!options.previews.empty()) {
    std::error_code ignored;  // CheckJobOutput reports the failure.
    fs::create_directories(options.previews, ignored);
    RETURN_IF_ERROR(CheckJobOutput(options.job, MakePreviewPath(options, 1)));
  }
  if (options.samples > 1) return RunSamples(client, request, options);
  return RunJob(client, request, options, options.job.output.path, on_progress);
}

}  // namespace recon
