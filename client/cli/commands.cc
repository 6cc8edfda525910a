#include "client/cli/commands.h"

#include <iostream>
#include <map>

#include "absl/strings/str_format.h"
#include "client/cli/batch.h"
#include "client/cli/exit_code.h"
#include "client/cli/progress_bar.h"
#include "client/client.h"
#include "common/flags.h"
#include "common/reasons.h"

namespace recon {
namespace {

Client CreateClient(const ServerOptions& options) {
  ConnectionOptions connection = options.connection;
  connection.on_retry = [last_reason =
                             std::make_shared<std::atomic<size_t>>()](const absl::Status& error) {
    const size_t reason = std::hash<std::string>()(ReasonOf(error));
    if (last_reason->exchange(reason) == reason) return;
    WriteLine(std::cerr, absl::StrFormat("recon: retrying after error: %s", error.message()));
  };
  return Client(options.address, connection);
}

}  // namespace

std::variant<CommandOptions, int> ParseCommandLine(int argc, char** argv) {
  std::map<std::string, CommandOptions> options_by_command;
  CLI::App app("Restores images on a recon-server.", "recon");
  app.set_version_flag("--version", RECON_VERSION);
  app.require_subcommand(1);
  const auto add_command = [&]<class Options>(const char* name, const char* help,
                                              const Options& defaults) {
    CommandOptions& options = options_by_command[name];
    AddCommandFlags(*app.add_subcommand(name, help), options.emplace<Options>(defaults));
  };
  using enum RestoreTask;
  add_command("inpaint", "Reconstruct missing pixels", RestoreOptions{.task = kInpaint});
  add_command("deblur", "Remove blur, which is estimated unless specified",
              RestoreOptions{.task = kDeblur});
  add_command("upscale", "Upscale by an integer factor", RestoreOptions{.task = kUpscale});
  add_command("denoise", "Remove noise", RestoreOptions{.task = kDenoise});
  add_command("sample", "Sample an image from the prior, without a measurement",
              RestoreOptions{.task = kSample});
  add_command("degrade", "Degrade a clean image to create a test input", DegradeOptions{});
  add_command("score", "Compute PSNR, SSIM and LPIPS against a reference", ScoreOptions{});
  add_command("compare", "Compare solvers on a directory of clean images", CompareOptions{});
  add_command("ui", "Serve a page for restoring photos in a browser", UiOptions{});
  add_command("info", "Show the server's model, device and limits", InfoOptions{});
  add_command("health", "Exit with 0 if the server is ready", HealthOptions{});

  BindEnvironmentVariables(app, "RECON_CLIENT_");
  try {
    app.parse(argc, argv);
    CheckEnvironmentVariables(app);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitInvalidArgument;
  }
  return options_by_command.at(app.get_subcommands().front()->get_name());
}

absl::Status DispatchCommand(const CommandOptions& command) {
  return std::visit(
      [](const auto& options) { return RunCommand(CreateClient(options.server), options); },
      command);
}

}  // namespace recon
