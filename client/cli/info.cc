#include "client/cli/info.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/flags.h"
#include "client/cli/outputs.h"
#include "common/status.h"

namespace recon {

void AddCommandFlags(CLI::App& command, InfoOptions& options) {
  AddConnectionFlags(command, options.server);
  AddJsonFlag(command, options.json);
}

absl::Status RunCommand(const Client& client, const InfoOptions& options) {
  ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, client.GetServerInfo());
  const v1::Model& model = info.model();
  const v1::Limits& limits = info.limits();
  return PrintResult(
      options.json, info,
      absl::StrFormat(
          "version  %s\nmodel    %s (%s)\ndevice   %s (%s, %s, %d threads)\nsolvers  "
          "%s\nscores   PSNR, SSIM%s\n"
          "limits   %d pixels, %d per side; kernels up to %d per side; %d steps; %d queued jobs; "
          "%d MiB",
          info.version(), model.name(),
          model.any_size() ? "any size" : absl::StrFormat("%1$dx%1$d only", model.sample_size()),
          info.device(), info.kernels(), info.precision(), info.threads(),
          ToFlagName(absl::StrJoin(info.solvers(), ", ")), info.lpips() ? ", LPIPS" : "",
          limits.max_pixels(), limits.max_side(), limits.max_kernel_side(), limits.max_steps(),
          limits.max_queue(), limits.max_memory_bytes() >> 20));
}

}  // namespace recon
