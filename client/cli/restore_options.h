// The options of the commands that call Reconstruct.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/options.h"

namespace recon {

enum class RestoreTask : uint8_t { kInpaint, kDeblur, kUpscale, kDenoise, kSample };

struct SolverFlagOptions {
  std::string name;                             // A field name of recon.v1.Solver.
  std::map<std::string, std::string> settings;  // Keyed by field name in the solver's message.
  std::string quality = "balanced";
  std::optional<uint32_t> steps;
  std::string noise_model;
  std::optional<double> strength;
  std::optional<double> gamma;
};

struct RestoreOptions {
  RestoreTask task = RestoreTask::kInpaint;
  ServerOptions server;
  JobOptions job;
  SolverFlagOptions solver;

  std::vector<std::string> inputs;  // Each file is assigned to `job.input` for its job.
  bool recursive = false;
  bool skip_existing = false;

  std::vector<uint32_t> region;
  uint32_t samples = 1;
  std::string kernel_out;
  std::string mask_out;
  std::string previews;
  uint32_t preview_every = 1;
};

// Adds the flags of `options.task`.
void AddCommandFlags(CLI::App& command, RestoreOptions& options);

}  // namespace recon
