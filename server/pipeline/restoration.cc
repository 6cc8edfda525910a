#include "server/pipeline/restoration.h"

#include <algorithm>

#include "common/limits.h"
#include "common/status.h"
#include "server/pipeline/execution.h"
#include "server/tensor/catch_as_status.h"
#include "server/tensor/image_ops.h"
#include "server/tensor/pixels.h"

namespace recon::pipeline {
namespace {

// A result that fits has a residual of at most this multiple of the noise, plus one 8-bit level.
constexpr double kResidualFactor = 1.25;
constexpr double kResidualSlack = 1 / 255.0;

// With t0 = 1, SDEdit ignores its initial estimate and samples the prior.
absl::StatusOr<RestoreRequest> MakeSamplingRequest(RestoreRequest request,
                                                   model::PriorShape prior) {
  solvers::SolverMethod method = request.solver.method.value_or(solvers::SdeditOptions{});
  auto* options = std::get_if<solvers::SdeditOptions>(&method);
  if (!request.pages.empty() || options == nullptr) {
    return absl::InvalidArgumentError(
        "degradation.unmeasured: requires that image is unset and that the solver is sdedit or "
        "unset");
  }
  options->t0 = 1;
  request.solver.method = method;
  request.pages.emplace_back(
      tensor::ToPixels(at::zeros({3, prior.sample_side(), prior.sample_side()})));
  return request;
}

}  // namespace

absl::StatusOr<RestoreResult> Restore(const RestoreRequest& request, const model::Prior& prior,
                                      const std::stop_token& stop_token) {
  return tensor::CatchAsStatus([&]() -> absl::StatusOr<RestoreResult> {
    const auto accept_any_size = [](int64_t) { return absl::OkStatus(); };
    ASSIGN_OR_RETURN(auto prepared,
                     Restoration::Prepare(request, prior, accept_any_size, stop_token));
    Execution execution(prior, std::move(prepared.first));
    execution.PrepareInitialEstimates(stop_token);
    RETURN_IF_ERROR(execution.Finish(stop_token));
    const tensor::DeferredHostCopy& residual = execution.residual();
    return prepared.second.Finish(execution.steps_done(), execution.RenderImage().cpu(),
                                  residual.defined() ? residual.Get().item<double>() : 0);
  });
}

absl::StatusOr<std::pair<Plan, Restoration>> Restoration::Prepare(
    const RestoreRequest& given_request, const model::Prior& prior, ReserveFunction reserve,
    const std::stop_token& stop_token) {
  Restoration restoration;
  restoration.is_measured_ = !std::holds_alternative<Unmeasured>(given_request.degradation);
  ASSIGN_OR_RETURN(
      const RestoreRequest request,
      restoration.is_measured_ ? given_request : MakeSamplingRequest(given_request, prior.shape()));
  const bool needs_one_size =
      request.region || std::holds_alternative<MaskDegradation>(request.degradation);
  RETURN_IF_ERROR(
      AddErrorContext("image", CheckPages(request.pages, request.output_format, needs_one_size)));

  PlanConcatenator plans;
  int64_t pixel_count = 0;
  for (const Image& image : request.pages) {
    tensor::ThrowIfStopRequested(stop_token);
    const size_t page_number = restoration.pages_.size() + 1;
    auto prepared = PageRestoration::Prepare(request, image, prior, reserve, plans, stop_token);
    if (request.pages.size() > 1 && !prepared.ok()) {
      return AddErrorContext(absl::StrCat("page ", page_number), prepared.status());
    }
    RETURN_IF_ERROR(prepared.status());
    pixel_count += prepared->output_bounds().area();
    if (pixel_count > kMaxPixels) {
      return absl::InvalidArgumentError(
          absl::StrCat("the result: has ", pixel_count, " pixels in its first ", page_number,
                       " pages; at most ", kMaxPixels, " in total is accepted"));
    }
    restoration.pages_.push_back({*std::move(prepared), plans.step_count()});
  }
  return std::pair(std::move(plans).Finish(), std::move(restoration));
}

Image Restoration::RenderPreview(int64_t step, const at::Tensor& output_image,
                                 int64_t max_side) const {
  const PageRestoration& page = FindPage(step).restoration;
  const Rect bounds = page.output_bounds();
  const int64_t factor = CeilDiv(std::max(bounds.height, bounds.width), max_side);
  const Image small = page.ComposeOutput(output_image)
                          .ResizeTo(CeilDiv(bounds.height, factor), CeilDiv(bounds.width, factor));
  at::Tensor values = page.value_range().Normalize(tensor::ToTensor(small.Read(small.bounds())));
  if (small.has_alpha()) {
    values =
        1 + (values.clamp(0, 1) - 1) * tensor::ToTensor(small.ExtractAlpha().Read(small.bounds()));
  }
  return Image(tensor::ToPixels(values));
}

double Restoration::ScaleResidual(int64_t step, double residual) const {
  const PageRestoration& page = FindPage(step).restoration;
  const double strength = std::min(page.report().solver.strength.value_or(1), 1.0);
  return is_measured_ ? strength * page.value_range().span() * residual / 2 : 0;
}

RestoreResult Restoration::Finish(int64_t step, const at::Tensor& output_image,
                                  double residual) const {
  const Page& last = FindPage(step);
  RestoreResult result{.reported_page_index = static_cast<size_t>(&last - pages_.data()),
                       .report = last.restoration.report(),
                       .residual = ScaleResidual(step, residual)};
  // The level of camera noise does not bound the residual, and a high strength asks for a misfit.
  const solvers::SolverOptions& solver = result.report.solver;
  result.is_misfit = solver.noise_model == solvers::NoiseModel::kWhite &&
                     solver.strength.value_or(1) <= 1 &&
                     result.residual > kResidualFactor * result.report.noise_std +
                                           kResidualSlack * last.restoration.value_range().span();
  for (const Page& page : pages_) {
    result.pages.push_back(page.restoration.ComposeOutput(output_image));
  }
  return result;
}

const Restoration::Page& Restoration::FindPage(int64_t step) const {
  return *std::ranges::lower_bound(pages_.begin(), pages_.end() - 1, step, {}, &Page::end_step);
}

}  // namespace recon::pipeline
