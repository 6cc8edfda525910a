#include "client/cli/degrade.h"

#include <random>

#include "absl/strings/str_format.h"
#include "client/cli/flags.h"
#include "client/cli/outputs.h"
#include "client/cli/requests.h"
#include "common/status.h"

namespace recon {
namespace {

absl::StatusOr<v1::DegradeRequest> MakeDegradeRequest(const JobOptions& options) {
  const DefaultDegradation default_degradation =
      options.degradation.noise ? DefaultDegradation::kNoiseOnly : DefaultDegradation::kNone;
  ASSIGN_OR_RETURN(auto request, MakeJobRequest<v1::DegradeRequest>(options, default_degradation));
  if (options.degradation.drop) {  // One seed reproduces both the mask and the noise.
    request.set_seed(options.seed.value_or(std::random_device()()));
    request.mutable_degradation()->mutable_mask()->mutable_random()->set_seed(request.seed());
  }
  return request;
}

}  // namespace

void AddCommandFlags(CLI::App& command, DegradeOptions& options) {
  AddConnectionFlags(command, options.server);
  AddJsonFlag(command, options.job.json);
  command.add_option("input", options.job.input, kInputHelp)->required();
  AddOutputFlags(command, options.job);
  AddInputFlags(command, options.job);
  DegradationOptions& degradation = options.job.degradation;
  CLI::App& group = AddDegradationGroup(command, 0);
  AddMaskFlags(command, group, degradation);
  AddBlurFlags(group, degradation);
  AddDownscaleFlags(command, group, degradation);
  AddNumber(group, "--drop", degradation.drop, "Fraction of pixels to remove at random")
      ->type_name("FRACTION");
  command.add_option("--mask-out", options.mask_out, "Write the mask as a PNG")->type_name("FILE");
}

absl::Status RunCommand(const Client& client, const DegradeOptions& options) {
  ASSIGN_OR_RETURN(const auto request, MapToInvalidArgument(MakeDegradeRequest(options.job)));
  RETURN_IF_ERROR(CheckJobOutput(options.job, options.job.output.path));
  if (!options.mask_out.empty()) {
    if (!request.degradation().has_mask())
      return absl::InvalidArgumentError("--mask-out requires --mask, --box or --drop");
    RETURN_IF_ERROR(CheckExtraOutput(options.job, "--mask-out", options.mask_out));
  }
  ASSIGN_OR_RETURN(const Client::Degraded degraded, client.Degrade(request));
  RETURN_IF_ERROR(WriteOutput(options.job.output.path, degraded.image));
  if (!options.mask_out.empty()) RETURN_IF_ERROR(WriteOutput(options.mask_out, degraded.mask));
  return PrintJobResult(
      options.job, degraded.result,
      absl::StrFormat("%s: seed %d", options.job.output.path, degraded.result.seed()),
      options.job.output.path);
}

}  // namespace recon
