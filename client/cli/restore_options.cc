#include "client/cli/restore_options.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/flags.h"
#include "recon/v1/reconstructor.pb.h"

namespace recon {
namespace {

void AddStepFlags(CLI::App& command, RestoreOptions& options) {
  command.add_option("--quality", options.solver.quality, "Preset for the step count")
      ->check(CLI::IsMember({"fast", "balanced", "best"}))
      ->capture_default_str();
  AddNumber(command, "--steps", options.solver.steps, "Number of network evaluations");
  CLI::Option* previews =
      command.add_option("--previews", options.previews, "Directory for each step's estimate")
          ->type_name("DIR");
  AddNumber(command, "--preview-every", options.preview_every, "Write a preview every N steps")
      ->check(CLI::PositiveNumber)
      ->needs(previews);
}

// Derives the solvers and their settings from the Protobuf descriptors, so that a new solver needs
// no code here.
void AddSolverFlags(CLI::App& command, RestoreOptions& options) {
  std::map<std::string, std::string> solvers;
  std::map<std::string, std::vector<std::string>> solvers_by_setting;
  const auto* methods = v1::Solver::descriptor()->FindOneofByName("method");
  for (int i = 0; i < methods->field_count(); ++i) {
    const auto* method = methods->field(i);
    solvers[ToFlagName(method->name())] = method->name();
    for (int j = 0; j < method->message_type()->field_count(); ++j) {
      solvers_by_setting[std::string(method->message_type()->field(j)->name())].push_back(
          ToFlagName(method->name()));
    }
  }
  command
      .add_option_function<std::string>(
          "--solver",
          [&options, solvers](const std::string& name) { options.solver.name = solvers.at(name); },
          "Default: guided-fill for contiguous masks, otherwise admm")
      ->check(CLI::IsMember(solvers));
  AddNumberList(command, "--region", "X,Y,W,H", options.region, "Restore only this region");
  AddStepFlags(command, options);
  AddNumber(command, "--samples", options.samples,
            "Run N seeds (of diffpir, by default); write each sample, the mean and the standard "
            "deviation")
      ->type_name("N")
      ->check(CLI::Range(1, 1000));
  for (const auto& [field, names] : solvers_by_setting) {
    command
        .add_option_function<std::string>(
            "--" + ToFlagName(field),
            [&options, field](const std::string& value) { options.solver.settings[field] = value; },
            absl::StrCat("For --solver ", absl::StrJoin(names, ", ")))
        ->type_name("VALUE")
        ->group("SOLVER SETTINGS (see docs/methods.md)");
  }
}

}  // namespace

void AddCommandFlags(CLI::App& command, RestoreOptions& options) {
  AddConnectionFlags(command, options.server);
  AddJsonFlag(command, options.job.json);
  AddOutputFlags(command, options.job);
  if (options.task == RestoreTask::kSample) {
    AddStepFlags(command, options);
    return;
  }
  command
      .add_option("input", options.inputs,
                  absl::StrCat(kInputHelp,
                               ". For multiple inputs or a directory, the output is a directory"))
      ->required();
  command.add_flag("-r,--recursive", options.recursive,
                   "Include the subdirectories of a directory");
  command.add_flag("--skip-existing", options.skip_existing, "Skip inputs whose output exists");
  AddInputFlags(command, options.job);
  DegradationOptions& degradation = options.job.degradation;
  if (options.task == RestoreTask::kInpaint) {
    CLI::App& group = AddDegradationGroup(command);
    AddMaskFlags(command, group, degradation);
    group.add_flag("--detect", degradation.detect, "Find dust, hairs and thin scratches on a scan");
    command.add_option("--mask-out", options.mask_out, "Write the mask that was used as a PNG")
        ->type_name("FILE");
  } else if (options.task == RestoreTask::kDeblur) {
    AddNumber(command, "--gamma", options.solver.gamma,
              "Exponent from the file's values to the light that was blurred, 1 to 3");
    CLI::App& group = AddDegradationGroup(command, 0);
    AddBlurFlags(group, degradation);
    group
        .add_option("--kernel-out", options.kernel_out,
                    "Estimate the blur, and save its kernel as CSV")
        ->type_name("FILE");
  } else if (options.task == RestoreTask::kUpscale) {
    AddDownscaleFlags(command, AddDegradationGroup(command), degradation);
  } else {
    AddNumber(command, "--strength", options.solver.strength,
              "How much noise to remove, from 0 to 4. Default: 1");
  }
  if (options.task != RestoreTask::kInpaint) {
    command
        .add_option("--noise-model", options.solver.noise_model,
                    "Default: white with --noise, and otherwise chosen from the pixels")
        ->check(CLI::IsMember({"white", "camera"}));
  }
  AddSolverFlags(command, options);
}

}  // namespace recon
