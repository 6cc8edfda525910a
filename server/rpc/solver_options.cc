#include "server/rpc/solver_options.h"

#include "absl/strings/str_format.h"
#include "common/status.h"
#include "server/solvers/registry.h"

namespace recon::rpc {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

template <class T>
void ReadField(const Message& message, std::string_view name, std::optional<T>& value) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  const auto& reflection = *message.GetReflection();
  if (!reflection.HasField(message, field)) return;
  if constexpr (std::is_same_v<T, bool>) {
    value = reflection.GetBool(message, field);
  } else if constexpr (std::is_integral_v<T>) {
    value = reflection.GetUInt32(message, field);
  } else {
    value = reflection.GetDouble(message, field);
  }
}

template <class T>
void WriteField(Message& message, std::string_view name, const std::optional<T>& value) {
  const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
  const auto& reflection = *message.GetReflection();
  if (!value) return;
  if constexpr (std::is_same_v<T, bool>) {
    reflection.SetBool(&message, field, *value);
  } else if constexpr (std::is_integral_v<T>) {
    reflection.SetUInt32(&message, field, static_cast<uint32_t>(*value));
  } else {
    reflection.SetDouble(&message, field, *value);
  }
}

const FieldDescriptor* GetMethodField(const solvers::SolverMethod& method) {
  return v1::Solver::descriptor()->FindFieldByName(solvers::GetSolverName(method));
}

void VisitFields(solvers::SolverMethod& method, const auto& visit) {
  std::visit([&](auto& options) { options.VisitFields(visit); }, method);
}

absl::StatusOr<solvers::Quality> ParseQuality(v1::Quality quality) {
  switch (quality) {
    case v1::QUALITY_FAST:
      return solvers::Quality::kFast;
    case v1::QUALITY_UNSPECIFIED:
    case v1::QUALITY_BALANCED:
      return solvers::Quality::kBalanced;
    case v1::QUALITY_BEST:
      return solvers::Quality::kBest;
    default:
      return absl::InvalidArgumentError(
          absl::StrFormat("quality: is %d; 0 to %d is accepted", quality, v1::Quality_MAX));
  }
}

absl::StatusOr<std::optional<solvers::NoiseModel>> ParseNoiseModel(v1::NoiseModel noise_model) {
  switch (noise_model) {
    case v1::NOISE_MODEL_UNSPECIFIED:
      return std::nullopt;
    case v1::NOISE_MODEL_WHITE:
      return solvers::NoiseModel::kWhite;
    case v1::NOISE_MODEL_CAMERA:
      return solvers::NoiseModel::kCamera;
    default:
      return absl::InvalidArgumentError(absl::StrFormat(
          "solver.noise_model: is %d; 0 to %d is accepted", noise_model, v1::NoiseModel_MAX));
  }
}

}  // namespace

absl::StatusOr<solvers::SolverOptions> ParseSolverOptions(const v1::Solver& message,
                                                          v1::Quality quality) {
  solvers::SolverOptions options;
  ASSIGN_OR_RETURN(options.quality, ParseQuality(quality));
  ReadField(message, "steps", options.steps);
  ReadField(message, "strength", options.strength);
  ReadField(message, "gamma", options.gamma);
  ASSIGN_OR_RETURN(options.noise_model, ParseNoiseModel(message.noise_model()));
  for (solvers::SolverMethod& method : solvers::ListSolverMethods()) {
    const FieldDescriptor* field = GetMethodField(method);
    if (field->number() != message.method_case()) continue;
    const Message& fields = v1::Solver::GetReflection()->GetMessage(message, field);
    VisitFields(method,
                [&](std::string_view name, auto& value) { ReadField(fields, name, value); });
    options.method = method;
  }
  return options;
}

v1::Solver ToProto(solvers::SolverOptions options) {
  v1::Solver message;
  WriteField(message, "steps", options.steps);
  WriteField(message, "strength", options.strength);
  WriteField(message, "gamma", options.gamma);
  if (options.noise_model) {
    message.set_noise_model(options.noise_model == solvers::NoiseModel::kCamera
                                ? v1::NOISE_MODEL_CAMERA
                                : v1::NOISE_MODEL_WHITE);
  }
  if (!options.method) return message;
  Message& fields =
      *v1::Solver::GetReflection()->MutableMessage(&message, GetMethodField(*options.method));
  VisitFields(*options.method,
              [&](std::string_view name, const auto& value) { WriteField(fields, name, value); });
  return message;
}

}  // namespace recon::rpc
