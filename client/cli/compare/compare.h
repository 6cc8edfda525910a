// `recon compare`: plans a study from the flags, runs it and writes its files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/compare/study.h"
#include "client/cli/options.h"

namespace recon {

struct CompareOptions {
  ServerOptions server;
  std::string input_directory;
  std::string output_directory;
  std::vector<std::string> tasks;  // Empty selects all.
  std::vector<std::string> methods = {"sdedit", "score-ald", "dps", "default"};
  std::optional<uint32_t> steps;
  uint64_t seed = 1;
};

void AddCommandFlags(CLI::App& command, CompareOptions& options);

absl::StatusOr<StudyPlan> PlanStudy(const CompareOptions& options);

// Rewrites the report after each image, so that an interrupted run keeps the completed results.
// Continues after a failed job or an invalid file, and then returns the first such error.
absl::Status RunCommand(const Client& client, const CompareOptions& options);

}  // namespace recon
