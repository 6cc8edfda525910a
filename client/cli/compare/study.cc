#include "client/cli/compare/study.h"

#include <algorithm>
#include <array>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "client/cli/progress_bar.h"
#include "common/status.h"

namespace recon {
namespace {

constexpr size_t kTrajectoryLength = 6;

// The paper does not specify the degradation sizes. At 256x256 the blur matches the DPS paper.
v1::Degradation MakeCentralBox(const v1::Shape& shape, uint64_t /*seed*/) {
  const uint32_t side = 3 * std::min(shape.height(), shape.width()) / 8;
  v1::Degradation degradation;
  v1::Box& box = *degradation.mutable_mask()->mutable_box();
  box.set_x((shape.width() - side) / 2);
  box.set_y((shape.height() - side) / 2);
  box.set_width(side);
  box.set_height(side);
  return degradation;
}

v1::Degradation MakeRandomMask(const v1::Shape& /*shape*/, uint64_t seed) {
  v1::Degradation degradation;
  degradation.mutable_mask()->mutable_random()->set_fraction(1.0 / 3);
  degradation.mutable_mask()->mutable_random()->set_seed(seed);
  return degradation;
}

v1::Degradation MakeGaussianBlur(const v1::Shape& shape, uint64_t /*seed*/) {
  const uint32_t side = std::min(shape.height(), shape.width());
  v1::Degradation degradation;
  degradation.mutable_blur()->set_gaussian_std(std::clamp(3.0 * side / 256, 1.0, 3.0));
  degradation.set_noise(0.025);
  return degradation;
}

absl::StatusOr<Client::Degraded> DegradeImage(const Client& client, const std::string& file,
                                              const v1::Degradation& degradation, uint64_t seed) {
  v1::DegradeRequest request;
  request.mutable_image()->set_file(file);
  *request.mutable_degradation() = degradation;
  request.set_seed(seed);
  request.set_strip_metadata(true);  // The report embeds the images.
  return client.Degrade(request);
}

// Degrades, restores and scores one image for one task.
struct TaskRunner {
  absl::StatusOr<v1::ScoreResponse> ScoreImage(const std::string& file) const {
    v1::ScoreRequest request;
    request.mutable_image()->set_file(file);
    request.mutable_reference()->set_file(clean_image);
    return client.Score(request);
  }

  absl::Status Degrade(TaskResults& results) const {
    ASSIGN_OR_RETURN(const Client::Degraded degraded,
                     DegradeImage(client, clean_image, degradation, seed));
    ASSIGN_OR_RETURN(results.score, ScoreImage(degraded.image));
    results.degraded_image = degraded.image;
    return absl::OkStatus();
  }

  absl::Status Restore(const std::string& file, const v1::Solver& solver, Run& run) const {
    v1::ReconstructRequest request;
    request.mutable_image()->set_file(file);
    *request.mutable_degradation() = degradation;
    *request.mutable_solver() = solver;
    request.set_seed(seed);
    request.set_preview_every(1);

    const absl::Cleanup clear_status_line = ClearStatusLine;
    const auto observe = [&](const v1::ReconstructResponse& update) {
      ShowJobProgress(update);
      const v1::Progress& progress = update.progress();
      const bool is_due = progress.step() * kTrajectoryLength >=
                          (run.trajectory.size() + 1) * progress.total_steps();
      if (is_due && !progress.preview_jpeg().empty()) run.trajectory.push_back(progress);
      return absl::OkStatus();
    };
    ASSIGN_OR_RETURN(run.restored, client.Reconstruct(request, observe));
    ASSIGN_OR_RETURN(run.score, ScoreImage(run.restored.image));
    return absl::OkStatus();
  }

  const Client& client;
  const std::string& clean_image;
  v1::Degradation degradation;
  uint64_t seed;
};

}  // namespace

std::span<const StudyTask> ListStudyTasks() {
  static constexpr std::array kTasks = {StudyTask{"box", "Box inpainting", MakeCentralBox},
                                        StudyTask{"random", "Random inpainting", MakeRandomMask},
                                        StudyTask{"blur", "Deblurring", MakeGaussianBlur}};
  return kTasks;
}

absl::StatusOr<ImageResults> EvaluateImage(const Client& client, const StudyPlan& plan,
                                           const std::string& name, const std::string& file) {
  // This yields a PNG, which browsers can display, with the orientation applied.
  v1::Degradation identity;
  identity.mutable_noise_only();
  ASSIGN_OR_RETURN(const Client::Degraded clean, DegradeImage(client, file, identity, plan.seed));
  ImageResults image_results{.name = name, .clean_image = clean.image};
  for (const StudyTask& task : plan.tasks) {
    const TaskRunner runner{client, clean.image,
                            task.make_degradation(clean.result.shape(), plan.seed), plan.seed};
    TaskResults& results = image_results.tasks.emplace_back();
    const absl::Status status = runner.Degrade(results);
    for (const StudyMethod& method : plan.methods) {
      Run& run = results.runs.emplace_back();
      run.status =
          status.ok() ? runner.Restore(results.degraded_image, method.solver, run) : status;
      std::cerr << absl::StrFormat("%s, %s, %s: %s\n", name, task.name, method.name,
                                   run.status.ok()
                                       ? absl::StrFormat("%.2f dB", run.score.psnr())
                                       : absl::StrCat("failed: ", run.status.message()));
    }
  }
  return image_results;
}

}  // namespace recon
