#include "client/cli/requests.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <span>

#include "client/cli/file_names.h"
#include "common/decimal.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {
namespace {

using absl::InvalidArgumentError;
using absl::StrCat;

v1::Box BuildBox(std::span<const uint32_t> numbers) {
  v1::Box box;
  box.set_x(numbers[0]);
  box.set_y(numbers[1]);
  box.set_width(numbers[2]);
  box.set_height(numbers[3]);
  return box;
}

absl::StatusOr<v1::Degradation> BuildDegradation(const DegradationOptions& options,
                                                 DefaultDegradation default_degradation) {
  v1::Degradation degradation;
  if (options.noise) degradation.set_noise(*options.noise);
  if (options.gaussian) {
    degradation.mutable_blur()->set_gaussian_std(*options.gaussian);
  } else if (!options.motion.empty()) {
    degradation.mutable_blur()->mutable_motion()->set_length(options.motion[0]);
    degradation.mutable_blur()->mutable_motion()->set_angle(options.motion[1]);
  } else if (options.defocus) {
    degradation.mutable_blur()->set_defocus_radius(*options.defocus);
  } else if (options.factor) {
    degradation.mutable_downscale()->set_factor(*options.factor);
    degradation.mutable_downscale()->set_area(options.filter == "area");
  } else if (!options.kernel.empty()) {
    ASSIGN_OR_RETURN(*degradation.mutable_blur()->mutable_kernel_file(), ReadFile(options.kernel));
  } else if (options.drop) {
    degradation.mutable_mask()->mutable_random()->set_fraction(*options.drop);
  } else if (options.boxes.size() == 4) {
    *degradation.mutable_mask()->mutable_box() = BuildBox(options.boxes);
  } else if (!options.boxes.empty()) {
    for (const auto numbers : options.boxes | std::views::chunk(4)) {
      *degradation.mutable_mask()->mutable_boxes()->add_boxes() = BuildBox(numbers);
    }
  } else if (options.detect) {
    degradation.mutable_mask()->mutable_detect();
  } else if (options.mask_from_alpha) {
    degradation.mutable_mask()->mutable_transparent();
  } else if (!options.mask.empty()) {
    ASSIGN_OR_RETURN(*degradation.mutable_mask()->mutable_image()->mutable_file(),
                     ReadFile(options.mask));
  } else if (default_degradation == DefaultDegradation::kEstimatedBlur) {
    degradation.mutable_blur();
  } else if (default_degradation == DefaultDegradation::kUnmeasured) {
    degradation.mutable_unmeasured();
  } else if (default_degradation == DefaultDegradation::kNoiseOnly) {
    degradation.mutable_noise_only();
  } else {
    return InvalidArgumentError(
        "no degradation is specified; see --help for the degradation flags");
  }
  if (options.invert_mask) {
    if (!degradation.has_mask()) return InvalidArgumentError("--invert-mask requires a mask");
    degradation.mutable_mask()->set_invert(true);
  }
  if (options.dilate > 0) {
    if (!degradation.has_mask()) return InvalidArgumentError("--dilate requires a mask");
    degradation.mutable_mask()->set_dilate(options.dilate);
  }
  return degradation;
}

absl::Status SetSolverField(google::protobuf::Message& method, const std::string& name,
                            const std::string& text) {
  const auto* field = method.GetDescriptor()->FindFieldByName(name);
  const auto* reflection = method.GetReflection();
  if (field == nullptr) return InvalidArgumentError("is not a setting of this solver");
  if (const auto* oneof = field->real_containing_oneof();
      oneof != nullptr && reflection->HasOneof(method, oneof)) {
    return InvalidArgumentError(
        StrCat("cannot be combined with --",
               ToFlagName(reflection->GetOneofFieldDescriptor(method, oneof)->name())));
  }
  using google::protobuf::FieldDescriptor;
  if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
    const std::optional<double> value = ParseDecimal<double>(text);
    if (!value) return InvalidArgumentError(FormatNumberError<double>(text));
    reflection->SetDouble(&method, field, *value);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
    const std::optional<uint32_t> value = ParseDecimal<uint32_t>(text);
    if (!value) return InvalidArgumentError(FormatNumberError<uint32_t>(text));
    reflection->SetUInt32(&method, field, *value);
  } else if (!google::protobuf::TextFormat::ParseFieldValueFromString(text, field, &method)) {
    return InvalidArgumentError(StrCat("is ", text, "; a ", field->type_name(), " is required"));
  }
  return absl::OkStatus();
}

DefaultDegradation GetDefaultDegradation(RestoreTask task) {
  switch (task) {
    case RestoreTask::kDeblur:
      return DefaultDegradation::kEstimatedBlur;
    case RestoreTask::kDenoise:
      return DefaultDegradation::kNoiseOnly;
    case RestoreTask::kSample:
      return DefaultDegradation::kUnmeasured;
    default:
      return DefaultDegradation::kNone;
  }
}

}  // namespace

absl::StatusOr<std::string> ReadInput(const std::string& name) {
  return ReadFile(name == kStandardStream ? "/dev/stdin" : name);
}

template <class Request>
absl::StatusOr<Request> MakeJobRequest(const JobOptions& options,
                                       DefaultDegradation default_degradation) {
  Request request;
  constexpr std::array kFormats = {v1::FORMAT_PNG, v1::FORMAT_JPEG, v1::FORMAT_WEBP,
                                   v1::FORMAT_TIFF, v1::FORMAT_NPY};
  ASSIGN_OR_RETURN(const ImageFormat format, ResolveOutputFormat(options.output));
  request.set_jpeg_quality(options.output.jpeg_quality);
  request.set_strip_metadata(options.output.strip_metadata);
  request.set_format(kFormats.at(static_cast<size_t>(format)));
  if (default_degradation != DefaultDegradation::kUnmeasured) {
    ASSIGN_OR_RETURN(*request.mutable_image()->mutable_file(), ReadInput(options.input));
  }
  ASSIGN_OR_RETURN(*request.mutable_degradation(),
                   BuildDegradation(options.degradation, default_degradation));
  if (options.seed) request.set_seed(*options.seed);
  return request;
}

template absl::StatusOr<v1::ReconstructRequest> MakeJobRequest(const JobOptions&,
                                                               DefaultDegradation);
template absl::StatusOr<v1::DegradeRequest> MakeJobRequest(const JobOptions&, DefaultDegradation);

absl::StatusOr<ImageFormat> ResolveOutputFormat(const OutputOptions& options) {
  if (options.format.empty() && options.path == kStandardStream) return ImageFormat::kPng;
  const std::optional<ImageFormat> format =
      GetOutputFormat(options.format.empty() ? options.path : "output." + options.format);
  if (format) return *format;
  return InvalidArgumentError(
      StrCat("--output is ", options.path, "; it must end in .png, .jpg, .webp, .tif or .npy"));
}

absl::StatusOr<v1::Solver> BuildSolver(const SolverFlagOptions& options) {
  v1::Solver solver;
  if (options.steps) solver.set_steps(*options.steps);
  if (options.gamma) solver.set_gamma(*options.gamma);
  if (options.strength) solver.set_strength(*options.strength);
  if (options.noise_model == "white") solver.set_noise_model(v1::NOISE_MODEL_WHITE);
  if (options.noise_model == "camera") solver.set_noise_model(v1::NOISE_MODEL_CAMERA);
  if (options.name.empty()) {
    if (options.settings.empty()) return solver;
    return InvalidArgumentError(
        StrCat("--", ToFlagName(options.settings.begin()->first), " requires --solver"));
  }
  const auto* field = v1::Solver::descriptor()->FindFieldByName(options.name);
  if (field == nullptr || field->real_containing_oneof() == nullptr) {
    return InvalidArgumentError(StrCat(ToFlagName(options.name), " is not a solver"));
  }
  google::protobuf::Message& method = *v1::Solver::GetReflection()->MutableMessage(&solver, field);
  for (const auto& [name, text] : options.settings) {
    RETURN_IF_ERROR(AddErrorContext("--" + ToFlagName(name), SetSolverField(method, name, text)));
  }
  return solver;
}

std::string GetSolverFlagName(const v1::Solver& solver) {
  const auto* method = v1::Solver::descriptor()->FindFieldByNumber(solver.method_case());
  return method != nullptr ? ToFlagName(method->name()) : "a newer solver";
}

absl::StatusOr<v1::ReconstructRequest> MakeReconstructRequest(const RestoreOptions& options) {
  ASSIGN_OR_RETURN(auto request, MakeJobRequest<v1::ReconstructRequest>(
                                     options.job, GetDefaultDegradation(options.task)));
  ASSIGN_OR_RETURN(*request.mutable_solver(), BuildSolver(options.solver));
  if (options.solver.name.empty() && options.samples > 1)
    request.mutable_solver()->mutable_diffpir();
  if (!options.region.empty()) *request.mutable_region() = BuildBox(options.region);
  if (options.solver.quality == "fast") request.set_quality(v1::QUALITY_FAST);
  if (options.solver.quality == "best") request.set_quality(v1::QUALITY_BEST);
  request.set_return_mask(!options.mask_out.empty());
  if (!options.previews.empty()) request.set_preview_every(options.preview_every);
  return request;
}

}  // namespace recon
