#include "client/cli/compare/compare.h"

#include <algorithm>
#include <iostream>
#include <ranges>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/compare/report.h"
#include "client/cli/file_names.h"
#include "client/cli/flags.h"
#include "client/cli/outputs.h"
#include "client/cli/requests.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;

// `text` is NAME[:SETTING=VALUE,...].
absl::StatusOr<v1::Solver> ParseMethod(std::string_view text, std::optional<uint32_t> steps) {
  const auto to_field_name = [](std::string_view name) {
    return absl::StrReplaceAll(name, {{"-", "_"}});
  };
  using Pair = std::pair<std::string_view, std::string_view>;
  const auto [name, settings] = Pair(absl::StrSplit(text, absl::MaxSplits(':', 1)));
  SolverFlagOptions options;
  if (name != "default") options = {.name = to_field_name(name), .steps = steps};
  for (const std::string_view setting : absl::StrSplit(settings, ',', absl::SkipEmpty())) {
    const auto [key, value] = Pair(absl::StrSplit(setting, absl::MaxSplits('=', 1)));
    if (value.empty()) {
      return absl::InvalidArgumentError(StrCat("has \"", setting, "\"; SETTING=VALUE is required"));
    }
    if (key != "steps") {
      options.settings[to_field_name(key)] = value;
      continue;
    }
    options.steps = ParseDecimal<uint32_t>(value);
    if (!options.steps) {
      return absl::InvalidArgumentError(StrCat("steps: ", FormatNumberError<uint32_t>(value)));
    }
  }
  return BuildSolver(options);
}

// Writes the images of `results` into `directory`, and removes none that is already there.
absl::Status WriteImages(const StudyPlan& plan, const ImageResults& results,
                         const fs::path& directory) {
  std::error_code ignored;  // WriteFile reports the failure.
  fs::create_directories(directory, ignored);
  RETURN_IF_ERROR(WriteFile(directory / "original.png", results.clean_image));
  for (const auto [task, task_results] : std::views::zip(plan.tasks, results.tasks)) {
    if (task_results.degraded_image.empty()) continue;
    RETURN_IF_ERROR(
        WriteFile(directory / StrCat(task.name, "-input.png"), task_results.degraded_image));
    for (const auto [method, run] : std::views::zip(plan.methods, task_results.runs)) {
      if (!run.status.ok()) continue;
      // Windows does not allow a colon in a file name.
      const std::string stem =
          StrCat(task.name, "-", absl::StrReplaceAll(method.name, {{":", ","}}));
      RETURN_IF_ERROR(WriteFile(directory / (stem + ".png"), run.restored.image));
      for (const v1::Progress& progress : run.trajectory) {
        RETURN_IF_ERROR(
            WriteFile(directory / absl::StrFormat("%s-step-%04d.jpg", stem, progress.step()),
                      progress.preview_jpeg()));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ImageResults> EvaluateFile(const Client& client, const StudyPlan& plan,
                                          const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string file, MapToInvalidArgument(ReadFile(path)));
  return AddErrorContext(path.string(), EvaluateImage(client, plan, path.filename(), file));
}

}  // namespace

void AddCommandFlags(CLI::App& command, CompareOptions& options) {
  AddConnectionFlags(command, options.server);
  command.add_option("directory", options.input_directory)->required();
  command
      .add_option("-o,--output", options.output_directory,
                  "Directory for results.csv, report.html and images/")
      ->type_name("DIR")
      ->required();
  command.add_option("--tasks", options.tasks, "Default: box,random,blur")
      ->type_name("NAME,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option(
          "--method", options.methods,
          "A solver or \"default\", with its settings. It may be repeated. Default: sdedit, "
          "score-ald, dps and default")
      ->type_name("NAME[:SETTING=VALUE,...]")
      ->allow_extra_args(false);
  AddNumber(command, "--steps", options.steps,
            "Step count for each named solver that has no such setting. Default: up to 1000");
  AddNumber(command, "--seed", options.seed)->capture_default_str();
}

absl::StatusOr<StudyPlan> PlanStudy(const CompareOptions& options) {
  StudyPlan plan{.seed = options.seed};
  for (const std::string& name : options.tasks) {
    if (std::ranges::contains(ListStudyTasks(), name, &StudyTask::name)) continue;
    return absl::InvalidArgumentError(
        StrCat("--tasks: has \"", name, "\"; box, random and blur are accepted"));
  }
  for (const StudyTask& task : ListStudyTasks()) {
    if (options.tasks.empty() || std::ranges::contains(options.tasks, task.name)) {
      plan.tasks.push_back(task);
    }
  }
  for (const std::string& text : options.methods) {
    if (std::ranges::contains(plan.methods, text, &StudyMethod::name)) continue;
    ASSIGN_OR_RETURN(v1::Solver solver,
                     AddErrorContext("--method " + text, ParseMethod(text, options.steps)));
    plan.methods.push_back({text, std::move(solver)});
  }
  return plan;
}

absl::Status RunCommand(const Client& client, const CompareOptions& options) {
  ASSIGN_OR_RETURN(const StudyPlan plan, PlanStudy(options));
  ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListImageFiles(options.input_directory));
  const fs::path directory = options.output_directory;
  const fs::path csv = directory / "results.csv";
  const fs::path html = directory / "report.html";
  std::error_code ignored;  // CheckOutput reports the failure.
  fs::create_directories(directory, ignored);
  for (const fs::path& output : {csv, html}) RETURN_IF_ERROR(CheckOutput(output));
  ASSIGN_OR_RETURN(const v1::GetServerInfoResponse info, client.GetServerInfo());
  if (!info.lpips()) std::cerr << "recon: for LPIPS, start the server with --lpips\n";

  absl::Status first_error;
  std::vector<ImageResults> images;
  for (const fs::path& path : paths) {
    absl::StatusOr<ImageResults> results = EvaluateFile(client, plan, path);
    if (!results.ok()) {
      std::cerr << "recon: " << results.status().message() << '\n';
      first_error.Update(results.status());
      continue;
    }
    for (const TaskResults& task_results : results->tasks) {
      for (const Run& run : task_results.runs) first_error.Update(run.status);
    }
    RETURN_IF_ERROR(WriteImages(plan, *results, directory / "images" / path.filename()));
    images.push_back(*std::move(results));
    RETURN_IF_ERROR(WriteFile(csv, RenderCsvReport(plan, images)));
    RETURN_IF_ERROR(WriteFile(html, RenderHtmlReport(plan, images, info)));
  }
  if (!images.empty()) std::cout << csv.string() << '\n' << html.string() << '\n';
  return AddErrorContext("the study is incomplete; first error", first_error);
}

}  // namespace recon
