#include "server/pipeline/plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/limits.h"
#include "common/status.h"
#include "server/inpainting/hole_partition.h"
#include "server/inpainting/holes.h"
#include "server/operators/mask.h"
#include "server/solvers/registry.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/masks.h"

namespace recon::pipeline {
namespace {

class Planner {
 public:
  Planner(const JobRequest& request, model::PriorShape prior)
      : request_(request), prior_(prior), known_mask_(request.op->known_mask()) {
    if (!known_mask_.defined()) initial_estimate_ = request.op->ComputeInitialEstimate(request.y);
    plan_.output_image = known_mask_.defined() ? request.y * known_mask_
                                               : request.op->CropToImageBounds(initial_estimate_);
    image_bounds_ = tensor::GetBounds(plan_.output_image);
    // The pass overwrites the whole image, so y serves, and the estimate can be freed early.
    if (request.op->kind() == operators::Operator::Kind::kBlur) plan_.output_image = request.y;
  }

  absl::StatusOr<Plan> BuildPlan() && {
    if (!prior_.any_size() && !is_native()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the result would be %dx%d; this server's model accepts only %dx%d "
          "(--model photo takes any size)",
          image_bounds_.width, image_bounds_.height, prior_.sample_size, prior_.sample_size));
    }
    solvers::SolverOptions options = request_.solver;
    const solvers::SolverMethod method = options.method ? *options.method : ChooseMethod();
    options.method = method;
    const bool fills_holes =
        known_mask_.defined() && std::holds_alternative<solvers::GuidedFillOptions>(method);
    RETURN_IF_ERROR(fills_holes ? PlanHoleFilling(options) : PlanSinglePass(options));
    return std::move(plan_);
  }

 private:
  // A pass that has no solver yet.
  struct PassDraft {
    Pass pass;
    solvers::Problem problem;
  };

  solvers::SolverMethod ChooseMethod() const {
    return known_mask_.defined() ? ChooseInpaintingMethod(known_mask_ == 0)
                                 : solvers::AdmmOptions{};
  }

  model::DenoiseTask DescribeTask() const {
    using Kind = operators::Operator::Kind;
    const Kind kind = request_.op->kind();
    return {.is_blur = kind == Kind::kBlur,
            .is_mask = kind == Kind::kMask,
            .downscale_factor =
                kind == Kind::kDownscale ? std::optional(1 / request_.op->norm()) : std::nullopt,
            .is_camera_noise = AssumesCameraNoise(request_.solver),
            .measurement_sigma = kind == Kind::kIdentity ? 0 : request_.sigma,
            .aliasing = request_.aliasing};
  }

  absl::Status PlanSinglePass(const solvers::SolverOptions& options) {
    // Noise-free known pixels do not change, so only the area around the holes is processed.
    PassDraft draft = known_mask_.defined() && request_.sigma == 0
                          ? DraftHolePass(FindAllHoles(), 1)
                          : DraftFullImagePass();
    if (prior_.is_compact) draft.problem.task = DescribeTask();
    draft.pass.initializer = Pass::Initializer::kOperator;
    draft.pass.initial_estimate = initial_estimate_;
    draft.pass.kernel = request_.kernel;
    draft.pass.gamma = options.gamma.value_or(1);
    draft.pass.visible = request_.visible;
    ASSIGN_OR_RETURN(plan_.solver, AddPass(std::move(draft), options));
    return absl::OkStatus();
  }

  absl::Status PlanHoleFilling(const solvers::SolverOptions& options) {
    plan_.solver = options;  // A detected mask may have no hole.
    std::vector<inpainting::HoleGroup> groups;
    if (request_.holes) {
      groups = {*request_.holes};
    } else if (is_native()) {
      groups = {{.pixels = FindAllHoles()}};
    } else {
      groups = inpainting::PartitionHoles(known_mask_ == 0);
    }
    for (const inpainting::HoleGroup& group : groups) {
      // A wide hole is downsampled, because the prior's context is only a few tens of pixels.
      PassDraft draft = DraftHolePass(group.pixels, group.scale);
      draft.pass.initializer = Pass::Initializer::kExtrapolation;
      ASSIGN_OR_RETURN(plan_.solver, AddPass(std::move(draft), options));
      for (const inpainting::Hole& hole : group.wide_holes) {
        RETURN_IF_ERROR(AddOffsetFillPass(hole, group.scale));
      }
    }
    if (request_.sigma == 0) return absl::OkStatus();
    // One call of the denoiser, for the noise in the known pixels.
    const solvers::AdmmOptions denoising{.sigma_end = std::max(request_.sigma, 0.01),
                                         .relaxation = 1};
    return AddPass(DraftFullImagePass(), {.method = denoising, .steps = 1}).status();
  }

  PassDraft DraftFullImagePass() const {
    const at::Tensor y = known_mask_.defined() ? request_.y * known_mask_ : request_.y;
    return {{.crop = image_bounds_}, {request_.op, y, request_.sigma}};
  }

  // It has one step, so no snapshot needs the seams that its initializer finds.
  absl::Status AddOffsetFillPass(const inpainting::Hole& hole, int64_t scale) {
    const solvers::GuidedFillOptions repair{.sigma_start = 0.15, .sigma_end = 0.15, .guidance = 0};
    PassDraft draft = DraftHolePass(hole, 1);
    draft.pass.initializer = Pass::Initializer::kOffsetFill;
    draft.pass.source_crop =
        hole.bounds.ExpandBy(inpainting::GetSourceMargin(scale)).IntersectWith(image_bounds_);
    draft.pass.source_mask = tensor::Crop(known_mask_, draft.pass.source_crop);
    return AddPass(std::move(draft), {.method = repair, .steps = 1}).status();
  }

  bool is_native() const { return prior_.IsNative(image_bounds_.height, image_bounds_.width); }

  inpainting::Hole FindAllHoles() const {
    const at::Tensor missing = known_mask_ == 0;
    const Rect bounds = tensor::FindBounds(missing);
    return {bounds, tensor::Crop(missing, bounds)};
  }

  PassDraft DraftHolePass(const inpainting::Hole& hole, int64_t scale) const {
    const Rect crop =
        is_native()
            ? image_bounds_
            : hole.bounds.ExpandBy(inpainting::kContextMargin * scale).IntersectWith(image_bounds_);
    // A coarse pixel is the mean of the known pixels in it, and is known if it contains any.
    const at::Tensor known_fraction =
        tensor::DownsampleArea(tensor::Crop(known_mask_, crop), scale);
    const at::Tensor y = tensor::DownsampleArea(
        tensor::Crop(request_.y, crop) * tensor::Crop(known_mask_, crop), scale);
    return {{.crop = crop, .scale = scale, .frozen = (~hole.MakeMask(crop)).to(y.device())},
            {operators::MakeMask((known_fraction > 0).to(at::kFloat)),
             y / known_fraction.clamp_min(1e-9)}};
  }

  // Returns `options` with the defaults that the pass's solver uses.
  absl::StatusOr<solvers::SolverOptions> AddPass(PassDraft draft, solvers::SolverOptions options) {
    auto& [pass, problem] = draft;
    problem.prior = prior_;
    pass.slice = {.bounds = image_bounds_};
    problem.native = is_native() && pass.scale == 1;
    problem.noise = solvers::NoiseGenerator(request_.seed, plan_.passes.size(),
                                            request_.noise_device.value_or(request_.y.device()));
    ASSIGN_OR_RETURN(pass.solver, solvers::MakeSolver(problem, options));
    pass.size =
        tensor::GetBounds(pass.initial_estimate.defined() ? pass.initial_estimate : problem.y);
    pass.step_work =
        model::Evaluation::EstimateWork(prior_, pass.size, pass.solver->RequiresPullback());
    plan_.passes.push_back(std::move(pass));
    return options;
  }

  const JobRequest& request_;
  const model::PriorShape prior_;
  const at::Tensor known_mask_;
  at::Tensor initial_estimate_;  // Not for a mask, whose passes each compute their own.
  Rect image_bounds_;            // Of the result.
  Plan plan_;
};

}  // namespace

at::Tensor OutputSlice::Select(const at::Tensor& output_image) const {
  if (tensor::GetBounds(output_image) == bounds) return output_image;
  return output_image.narrow(2, offset, bounds.area()).view({3, bounds.height, bounds.width});
}

solvers::SolverMethod ChooseInpaintingMethod(const at::Tensor& missing) {
  if (inpainting::IsScattered(missing)) return solvers::AdmmOptions{};
  return solvers::GuidedFillOptions{};
}

int64_t Plan::steps() const {
  int64_t sum = 0;
  for (const Pass& pass : passes) sum += pass.solver->steps();
  return sum;
}

double Plan::work() const {
  double sum = 0;
  for (const Pass& pass : passes) sum += pass.step_work * static_cast<double>(pass.solver->steps());
  return sum;
}

absl::StatusOr<Plan> PlanJob(const JobRequest& request, model::PriorShape prior) {
  return Planner(request, prior).BuildPlan();
}

OutputSlice PlanConcatenator::Append(Plan plan) {
  const OutputSlice slice{pixel_count_, tensor::GetBounds(plan.output_image)};
  pixel_count_ += slice.bounds.area();
  const int64_t step_offset = std::exchange(step_count_, step_count_ + plan.steps());
  for (Pass& pass : plan.passes) {
    pass.slice = slice;
    pass.step_offset = step_offset;
    joined_.passes.push_back(std::move(pass));
  }
  if (output_images_.empty()) joined_.solver = plan.solver;
  output_images_.push_back(std::move(plan.output_image));
  return slice;
}

Plan PlanConcatenator::Finish() && {
  joined_.output_image = output_images_.empty() ? at::empty({3, 1, 0}) : output_images_.front();
  if (output_images_.size() > 1) {
    joined_.saves_fragments = 3 * pixel_count_ * int64_t{sizeof(float)} > kMaxCheckpointBytes;
    for (at::Tensor& image : output_images_) image = image.reshape({3, 1, -1});
    joined_.output_image = at::cat(output_images_, 2);
  }
  return std::move(joined_);
}

}  // namespace recon::pipeline
