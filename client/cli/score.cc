#include "client/cli/score.h"

#include "absl/strings/str_format.h"
#include "client/cli/flags.h"
#include "client/cli/outputs.h"
#include "client/cli/requests.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

absl::StatusOr<v1::ScoreRequest> MakeScoreRequest(const ScoreOptions& options) {
  v1::ScoreRequest request;
  ASSIGN_OR_RETURN(*request.mutable_image()->mutable_file(), ReadInput(options.input));
  ASSIGN_OR_RETURN(*request.mutable_reference()->mutable_file(), ReadFile(options.reference));
  return request;
}

}  // namespace

void AddCommandFlags(CLI::App& command, ScoreOptions& options) {
  AddConnectionFlags(command, options.server);
  AddJsonFlag(command, options.json);
  command.add_option("image", options.input)->required();
  command.add_option("reference", options.reference)->required();
}

absl::Status RunCommand(const Client& client, const ScoreOptions& options) {
  ASSIGN_OR_RETURN(const auto request, MapToInvalidArgument(MakeScoreRequest(options)));
  ASSIGN_OR_RETURN(const v1::ScoreResponse score, client.Score(request));
  return PrintResult(
      options.json, score,
      absl::StrFormat("PSNR %.2f dB%s%s", score.psnr(),
                      score.has_ssim() ? absl::StrFormat(", SSIM %.4f", score.ssim()) : "",
                      score.has_lpips() ? absl::StrFormat(", LPIPS %.4f", score.lpips()) : ""));
}

}  // namespace recon
