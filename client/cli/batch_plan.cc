#include "client/cli/batch_plan.h"

#include "absl/strings/str_format.h"
#include "client/cli/file_names.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

namespace fs = std::filesystem;
using absl::InvalidArgumentError;
using absl::StrFormat;

struct InputFile {
  fs::path path;
  fs::path relative_path;
};

absl::StatusOr<std::vector<InputFile>> ListInputs(const RestoreOptions& options) {
  const ListOptions list_options{
      options.recursive, {options.job.output.path, options.job.degradation.mask, options.previews}};
  std::vector<InputFile> files;
  for (const fs::path input : options.inputs) {
    if (input == kStandardStream) {
      return InvalidArgumentError(
          "standard input has no file name, so --output cannot be a directory");
    }
    if (!IsDirectory(input)) {
      files.push_back({input, input.filename()});
      continue;
    }
    ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListImageFiles(input, list_options));
    for (const fs::path& path : paths) files.push_back({path, path.lexically_relative(input)});
  }
  return files;
}

absl::Status CheckCollisions(const std::vector<BatchItem>& items) {
  std::error_code path_error;                         // The job reports an invalid path.
  std::map<fs::path, const RestoreOptions*> writers;  // Keyed by canonical output path.
  for (const auto& [options, status] : items) {
    const auto [writer, is_new] =
        writers.emplace(fs::weakly_canonical(options.job.output.path, path_error), &options);
    if (!is_new && !path_error) {
      return InvalidArgumentError(StrFormat("%s and %s have the same output path %s",
                                            writer->second->job.input, options.job.input,
                                            options.job.output.path));
    }
  }
  for (const auto& [options, status] : items) {
    for (const std::string& input : {options.job.input, options.job.degradation.mask}) {
      const auto writer = writers.find(fs::weakly_canonical(input, path_error));
      if (input.empty() || writer == writers.end() || writer->second == &options) continue;
      return InvalidArgumentError(StrFormat("the result of %s would overwrite the input %s",
                                            writer->second->job.input, input));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> MaskDirectory::FindMask(const fs::path& relative_path) {
  fs::path path = directory_ / relative_path;
  if (std::error_code ignored; fs::exists(path, ignored)) return path;
  if (indexed_directories_.insert(path.parent_path()).second) {
    std::error_code ignored;  // An unreadable directory is treated as empty.
    for (const auto& entry : fs::directory_iterator(path.parent_path(), ignored)) {
      const fs::path& mask = entry.path();
      if (HasInputExtension(mask)) masks_[mask.parent_path() / mask.stem()].insert(mask);
    }
  }
  for (const fs::path& stem : {path, path.parent_path() / path.stem()}) {
    const std::set<fs::path>& masks = masks_[stem];
    if (masks.size() == 1) return *masks.begin();
    if (masks.empty()) continue;
    return InvalidArgumentError(StrFormat("--mask: both %s and %s match the input name",
                                          masks.begin()->string(), masks.rbegin()->string()));
  }
  return InvalidArgumentError(StrFormat("--mask: %s has no image named %s.*",
                                        path.parent_path().string(), path.stem().string()));
}

absl::StatusOr<std::vector<BatchItem>> PlanBatch(RestoreOptions options) {
  const fs::path output_directory = options.job.output.path;
  if (!IsDirectory(output_directory) &&
      (output_directory == kStandardStream || HasInputExtension(output_directory))) {
    return InvalidArgumentError(
        StrFormat("--output is %s; multiple inputs require a directory", options.job.output.path));
  }
  if (!options.kernel_out.empty()) {
    return InvalidArgumentError("--kernel-out: requires a single input and a file as --output");
  }
  if (!options.mask_out.empty()) {
    return InvalidArgumentError("--mask-out: requires a single input and a file as --output");
  }
  if (options.samples > 1) {
    return InvalidArgumentError("--samples: requires a single input and a file as --output");
  }
  ASSIGN_OR_RETURN(const std::vector<InputFile> files, ListInputs(options));
  options.inputs.clear();
  const bool has_mask_directory = IsDirectory(options.job.degradation.mask);
  MaskDirectory masks(options.job.degradation.mask);
  std::vector<BatchItem> items;
  for (const auto& [path, relative_path] : files) {
    fs::path name = relative_path;
    if (!options.job.output.format.empty()) name.replace_extension(options.job.output.format);
    if (!GetOutputFormat(name)) name.replace_extension("png");
    BatchItem& item = items.emplace_back(options);
    item.options.job.input = path;
    item.options.job.output.path = output_directory / name;
    if (!options.previews.empty()) item.options.previews = options.previews / name;
    if (!has_mask_directory) continue;
    const absl::StatusOr<std::string> mask = masks.FindMask(relative_path);
    item.options.job.degradation.mask = mask.value_or("");
    item.status = mask.status();
  }
  RETURN_IF_ERROR(CheckCollisions(items));
  return items;
}

}  // namespace recon
