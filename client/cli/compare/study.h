// Reproduces the study of the paper cited in docs/quality.md: runs solvers on its three tasks.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace recon {

struct StudyTask {
  std::string_view name;
  std::string_view title;
  v1::Degradation (*make_degradation)(const v1::Shape& shape, uint64_t seed);
};

std::span<const StudyTask> ListStudyTasks();

struct StudyMethod {
  std::string name;
  v1::Solver solver;
};

struct StudyPlan {
  std::vector<StudyTask> tasks;
  std::vector<StudyMethod> methods;
  uint64_t seed = 1;
};

// In these structs, images are encoded as PNG and previews as JPEG.
struct Run {
  absl::Status status;  // If it is an error, the other members are incomplete.
  Client::Restored restored;
  v1::ScoreResponse score;
  std::vector<v1::Progress> trajectory;  // Evenly spaced steps, with their previews.
};

struct TaskResults {
  std::string degraded_image;  // Empty if the degradation failed, and every run with it.
  v1::ScoreResponse score;
  std::vector<Run> runs;  // One for each of StudyPlan::methods.
};

struct ImageResults {
  std::string name;
  std::string clean_image;
  std::vector<TaskResults> tasks;  // One for each of StudyPlan::tasks.
};

// Runs every method on every task, and reports each on standard error. Returns an error only if
// `file` cannot be decoded.
absl::StatusOr<ImageResults> EvaluateImage(const Client& client, const StudyPlan& plan,
                                           const std::string& name, const std::string& file);

}  // namespace recon
