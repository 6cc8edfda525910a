#include "server/rpc/response_builder.h"

#include "common/status.h"
#include "server/rpc/messages.h"
#include "server/rpc/solver_options.h"

namespace recon::rpc {
namespace {

// A JPEG of this size fits into one message.
constexpr int64_t kMaxPreviewSide = 1024;

v1::Tensor ToProto(const at::Tensor& kernel) {
  const at::Tensor values = kernel.contiguous();
  v1::Tensor message;
  message.set_height(values.size(0));
  message.set_width(values.size(1));
  message.set_channels(1);
  message.mutable_values()->Assign(values.const_data_ptr<float>(),
                                   values.const_data_ptr<float>() + values.numel());
  return message;
}

v1::Blur ToProto(const pipeline::BlurDegradation& degradation) {
  v1::Blur message;
  if (const auto* kernel = std::get_if<at::Tensor>(&degradation.source)) {
    *message.mutable_kernel()->mutable_tensor() = ToProto(*kernel);
    return message;
  }
  const auto& blur = std::get<estimation::ParametricBlur>(degradation.source);
  if (blur.kind == estimation::ParametricBlur::Kind::kGaussian) {
    message.set_gaussian_std(blur.size);
  } else if (blur.kind == estimation::ParametricBlur::Kind::kDefocus) {
    message.set_defocus_radius(blur.size);
  } else {
    message.mutable_motion()->set_length(blur.size);
    message.mutable_motion()->set_angle(blur.degrees);
  }
  return message;
}

v1::Result ToProto(const pipeline::RestoreResult& result) {
  const pipeline::PageReport& report = result.report;
  v1::Result message;
  *message.mutable_shape() = GetShape(result.pages[result.reported_page_index]);
  *message.mutable_solver() = recon::rpc::ToProto(report.solver);
  message.set_noise(report.noise_std);
  if (const auto blur = report.GetEstimatedBlur())
    *message.mutable_estimated_blur() = ToProto(*blur);
  if (const auto* blur = report.estimated_parametric_blur()) {
    *message.mutable_parametric_kernel() = ToProto(estimation::MakeKernel(*blur));
  }
  message.set_blur_unidentified(report.FindBlurChoice<estimation::UnidentifiedBlur>() != nullptr);
  if (report.suggested_blur) *message.mutable_suggested_blur() = ToProto(*report.suggested_blur);
  message.set_already_sharp(report.FindBlurChoice<estimation::NoBlur>() != nullptr);
  if (report.missing.defined())
    message.set_missing_pixel_count(report.missing.count_nonzero().item<int>());
  message.set_page_count(result.pages.size());
  message.set_residual(result.residual);
  message.set_misfit(result.is_misfit);
  return message;
}

}  // namespace

v1::ReconstructResponse ResponseBuilder::BuildQueued(const scheduling::Queued& queued) {
  v1::ReconstructResponse response;
  response.mutable_queued()->set_position(queued.position);
  response.mutable_queued()->set_estimated_wait_seconds(absl::ToDoubleSeconds(queued.wait));
  return response;
}

v1::ReconstructResponse ResponseBuilder::BuildProgress(const serving::JobProgress& progress) const {
  v1::ReconstructResponse response;
  v1::Progress& message = *response.mutable_progress();
  message.set_step(progress.step);
  message.set_total_steps(progress.total_steps);
  message.set_fraction(progress.fraction);
  message.set_estimated_seconds_left(absl::ToDoubleSeconds(progress.remaining_time));
  if (progress.residual.defined()) {
    message.set_residual(
        restoration_.ScaleResidual(progress.step, progress.residual.Get().item<double>()));
  }
  if (progress.preview.defined()) {
    const Image preview =
        restoration_.RenderPreview(progress.step, progress.preview.Get(), kMaxPreviewSide);
    message.set_preview_jpeg(preview.Encode(ImageFormat::kJpeg).value_or(""));
  }
  return response;
}

absl::StatusOr<std::deque<v1::ReconstructResponse>> ResponseBuilder::BuildResult(
    const serving::Outcome& outcome) const {
  const pipeline::RestoreResult result =
      restoration_.Finish(outcome.steps, outcome.image.Get(), outcome.residual);
  ASSIGN_OR_RETURN(const std::string file,
                   unchanged_file_ ? *unchanged_file_ : WritePages(result.pages, encoding_));
  std::deque<v1::ReconstructResponse> messages;
  AppendParts(file, &v1::ReconstructResponse::mutable_image_part, messages);
  if (returns_mask_) {
    ASSIGN_OR_RETURN(const std::string mask,
                     Image(tensor::ToPixels(result.report.missing)).Encode(ImageFormat::kPng));
    AppendParts(mask, &v1::ReconstructResponse::mutable_mask_part, messages);
  }
  v1::Result& message = *messages.emplace_back().mutable_result() = ToProto(result);
  message.set_seed(seed_);
  message.set_total_steps(outcome.steps);
  message.set_queue_seconds(absl::ToDoubleSeconds(outcome.times.wait_time));
  message.set_run_seconds(absl::ToDoubleSeconds(outcome.times.run_time));
  return messages;
}

}  // namespace recon::rpc
