#include "server/model/weights/models.h"

#include <regex>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "common/status.h"
#include "server/model/weights/built_in.h"

namespace recon::model {
namespace {

namespace fs = std::filesystem;

// Returns the path of file `name` in a directory or repository, or NOT_FOUND.
using FileFinder = absl::FunctionRef<absl::StatusOr<fs::path>(const std::string& name)>;

// Returns the first of `names` that exists. The error is NOT_FOUND only if all are known to be
// absent.
absl::StatusOr<fs::path> FindFirstFile(FileFinder find, const std::vector<std::string>& names) {
  absl::Status not_found;
  absl::Status unavailable;
  for (const std::string& name : names) {
    absl::StatusOr<fs::path> path = find(name);
    if (!absl::IsNotFound(path.status()) && !absl::IsUnavailable(path.status())) return path;
    (absl::IsNotFound(path.status()) ? not_found : unavailable).Update(path.status());
  }
  return unavailable.ok() ? not_found : unavailable;
}

// Returns an empty path for a model that has no scheduler. One that cannot be fetched is an error,
// since it may describe another parameterization of the network.
absl::StatusOr<fs::path> FindScheduler(FileFinder find, const std::vector<std::string>& names) {
  absl::StatusOr<fs::path> path = FindFirstFile(find, names);
  return absl::IsNotFound(path.status()) ? fs::path() : path;
}

// A standalone model has its files at the top level. A pipeline has a subdirectory per component.
absl::StatusOr<ModelFiles> FindDiffusers(FileFinder find) {
  ModelFiles files;
  ASSIGN_OR_RETURN(files.config, FindFirstFile(find, {"config.json", "unet/config.json"}));
  ASSIGN_OR_RETURN(files.weights, FindFirstFile(find, {"diffusion_pytorch_model.safetensors",
                                                       "unet/diffusion_pytorch_model.safetensors",
                                                       "diffusion_pytorch_model.bin",
                                                       "unet/diffusion_pytorch_model.bin"}));
  ASSIGN_OR_RETURN(files.scheduler, FindScheduler(find, {"scheduler_config.json",
                                                         "scheduler/scheduler_config.json"}));
  return files;
}

absl::StatusOr<ModelFiles> FindLocal(const fs::path& path) {
  const bool is_directory = fs::is_directory(path);
  const fs::path directory = is_directory ? path : path.parent_path();
  const auto find = [&](const std::string& name) -> absl::StatusOr<fs::path> {
    if (fs::exists(directory / name)) return directory / name;
    return absl::NotFoundError(absl::StrCat(directory.string(), " has no ", name));
  };
  ModelFiles files{path, find("config.json").value_or("")};
  if (is_directory && !files.config.empty() && find("model.safetensors").ok()) {
    files.weights = directory / "model.safetensors";  // As models/training writes it.
  } else if (is_directory) {
    ASSIGN_OR_RETURN(files, FindDiffusers(find));
  }
  // `directory` may be a pipeline's component, whose scheduler is its sibling.
  ASSIGN_OR_RETURN(files.scheduler,
                   FindScheduler(find, {"scheduler_config.json", "scheduler/scheduler_config.json",
                                        "../scheduler/scheduler_config.json"}));
  if (files.scheduler.empty() &&
      FindFirstFile(find, {"model_index.json", "../model_index.json"}).ok()) {
    return absl::NotFoundError("is part of a pipeline whose scheduler_config.json is missing");
  }
  return files;
}

absl::StatusOr<ModelFiles> FetchGeneralModel(const HubOptions& hub) {
  const auto fetch = [&](const char* name, const char* sha256) {
    return FetchFromHub(
        hub, {"google/ddpm-cifar10-32", name, "267b167dc01f0e4e61923ea244e8b988f84deb80", sha256});
  };
  ModelFiles files;
  ASSIGN_OR_RETURN(
      files.config,
      fetch("config.json", "49579448cd5728fb83f14186de12464eee143d2f5dccb11b8e13744d712eae9d"));
  ASSIGN_OR_RETURN(files.weights,
                   fetch("diffusion_pytorch_model.safetensors",
                         "1558dbe3fb093b0857d473e376b711eeda1b186c557be5e85b3a56300cd49f0f"));
  return files;
}

absl::StatusOr<ModelFiles> FetchSingleFileModel(const HubOptions& hub, const HubFile& file) {
  ASSIGN_OR_RETURN(const fs::path weights, FetchFromHub(hub, file));
  return ModelFiles{.weights = weights};
}

}  // namespace

absl::StatusOr<Checkpoint> LoadCheckpoint(const std::string& model, const HubOptions& hub) {
  if (model == kBuiltInModel) return ReadBuiltInCheckpoint();
  ASSIGN_OR_RETURN(const ModelFiles files, LocateModel(model, hub));
  return ReadCheckpoint(files);
}

absl::StatusOr<ModelFiles> LocateModel(const std::string& model, const HubOptions& hub) {
  if (model == kBuiltInModel) return ModelFiles{};
  if (model == "general") return FetchGeneralModel(hub);
  if (model == "ffhq") {
    return FetchSingleFileModel(
        hub, {"deepinv/diffunet", "diffusion_ffhq_10m.pt", "main",
              "81d535743156ec6be34d8668e6920da94f0614074d7793a16c8fa9e306237faa"});
  }
  if (std::error_code error; fs::exists(model, error)) return FindLocal(model);

  std::smatch parts;
  if (!std::regex_match(model, parts, std::regex(R"((\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.-]*)*))"))) {
    return absl::NotFoundError(
        "no such file or directory; expected photo, general, ffhq, a Hugging Face repository such "
        "as google/ddpm-celebahq-256, or a local path");
  }
  const std::string repo = parts[1], file = parts[2];
  if (!file.empty()) return FetchSingleFileModel(hub, {repo, file.substr(1)});
  return FindDiffusers([&](const std::string& name) { return FetchFromHub(hub, {repo, name}); });
}

absl::StatusOr<fs::path> LocateLpipsTrunk(const HubOptions& hub) {
  return FetchFromHub(
      hub, {"timm/vgg16.tv_in1k", "model.safetensors", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
            "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"});
}

}  // namespace recon::model
