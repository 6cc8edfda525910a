// Loads the U-Net onto the device that the server's flags select.
#pragma once

#include <CLI/CLI.hpp>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/image_metrics/lpips.h"
#include "server/kernels/precision.h"
#include "server/model/prior.h"
#include "server/model/weights/models.h"

namespace recon::app {

struct ModelOptions {
  std::string model = model::kBuiltInModel;
  std::string device = "auto";  // auto, cpu or cuda.
  std::optional<kernels::Precision> precision;
  std::optional<int> threads;
};

struct Model {
  std::unique_ptr<model::Prior> prior;
  std::string weights_id;  // Depends only on the weights, not on the host or the device.
  std::string precision, kernels;
  absl::Status rejection;  // See CheckedUNet::rejection.
};

void AddModelFlags(CLI::App& app, ModelOptions& options);

// These functions download files that are not cached, and report progress on standard error.
absl::Status DownloadModel(const std::string& model, bool lpips);
absl::StatusOr<Model> LoadModel(const ModelOptions& options);
absl::StatusOr<image_metrics::Lpips> LoadLpips();

}  // namespace recon::app
