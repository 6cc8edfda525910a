#include "server/rpc/service.h"

#include <utility>

#include "common/limits.h"
#include "common/status.h"
#include "server/rpc/call_reactor.h"
#include "server/rpc/memory_estimate.h"
#include "server/rpc/reconstruct_handler.h"
#include "server/rpc/side_calls.h"
#include "server/solvers/registry.h"

namespace recon::rpc {
namespace {

// A call that runs on one request thread, and not on the worker.
template <class Request, class Response>
struct SideCall {
  std::function<int64_t(const Request&)> estimate_bytes;
  std::function<absl::StatusOr<std::deque<Response>>(const Request&, const std::stop_token&)> run;

  absl::StatusOr<std::deque<Response>> Run(ReceivedRequest& received,
                                           const std::stop_token& stop_token) const {
    tensor::ThrowIfStopRequested(stop_token);
    Request request;
    RETURN_IF_ERROR(received.ParseInto(request));
    RETURN_IF_ERROR(received.reservation->Reserve(estimate_bytes(request)));
    return run(request, stop_token);
  }
};

template <class Request, class Response>
grpc::ServerGenericBidiReactor* StartSideCall(ServiceContext& service_context,
                                              grpc::CallbackServerContext& context,
                                              const SideCall<Request, Response>& call) {
  serving::RequestThreadPools& pools = service_context.thread_pools;
  const auto stream = Stream<Response>::Open(pools.short_tasks(), service_context, context);
  const auto respond = [&service_context, &context, stream,
                        call](absl::StatusOr<ReceivedRequest> received) {
    auto messages = tensor::CatchAsStatus([&]() -> absl::StatusOr<std::deque<Response>> {
      RETURN_IF_ERROR(received.status());
      return call.Run(*received, stream->stop_token());
    });
    if (!messages.ok()) {
      received = messages.status();  // It releases the reservation.
      return stream->Close(service_context.MakeFinalStatus(context, messages.status()));
    }
    received->reservation->ReleaseSlot(std::ssize(*messages) * kPartBytes);
    stream->Close(grpc::Status::OK, *std::move(messages), std::move(received->reservation));
  };
  stream->ReadRequest(
      scheduling::AdmissionController::Kind::kSideCall,
      [&pools, respond](absl::StatusOr<ReceivedRequest> received) {
        // A rejected call holds no slot, so it must not start a thread.
        if (!received.ok()) return respond(received.status());
        pools.long_tasks().Submit(
            [respond, received = std::move(received)]() mutable { respond(std::move(received)); });
      });
  return stream.get();
}

v1::GetServerInfoResponse DescribeServer(const ServiceContext& service_context) {
  v1::GetServerInfoResponse response;
  const ServiceOptions& options = service_context.options;
  const model::Prior& prior = service_context.prior;
  response.set_version(RECON_VERSION);
  v1::Model& model = *response.mutable_model();
  model.set_name(options.model);
  model.set_sample_size(prior.shape().sample_side());
  model.set_any_size(prior.shape().any_size());
  response.set_device(c10::DeviceTypeName(prior.device().type(), /*lower_case=*/true));
  response.set_precision(options.precision);
  response.set_kernels(options.kernels);
  response.set_threads(at::get_num_threads());
  for (const solvers::SolverMethod& method : solvers::ListSolverMethods())
    response.add_solvers(solvers::GetSolverName(method));
  response.set_lpips(options.lpips.has_value());
  v1::Limits& limits = *response.mutable_limits();
  limits.set_max_request_bytes(kMaxRequestBytes);
  limits.set_max_pixels(kMaxPixels);
  limits.set_max_side(kMaxSide);
  limits.set_max_kernel_side(kMaxKernelSide);
  limits.set_max_steps(kMaxSteps);
  limits.set_max_queue(options.max_queue);
  limits.set_max_memory_bytes(options.max_memory);
  return response;
}

// It needs no slot, and does not read its request, which has no field.
grpc::ServerGenericBidiReactor* StartServerInfoCall(ServiceContext& service_context,
                                                    grpc::CallbackServerContext& context) {
  const auto stream = Stream<v1::GetServerInfoResponse>::Open(
      service_context.thread_pools.short_tasks(), service_context, context);
  const absl::Status status = CheckToken(service_context.options.access, context);
  std::deque<v1::GetServerInfoResponse> messages;
  if (status.ok()) messages.push_back(DescribeServer(service_context));
  stream->Close(service_context.MakeFinalStatus(context, status), std::move(messages));
  return stream.get();
}

}  // namespace

grpc::ServerGenericBidiReactor* Service::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  const auto is_method = [&](std::string_view name) {
    return context->method() == absl::StrCat("/", Api::service_full_name(), "/", name);
  };
  if (is_method("Reconstruct")) return StartReconstructCall(service_context_, *context);
  if (is_method("GetServerInfo")) return StartServerInfoCall(service_context_, *context);
  if (is_method("Degrade")) {
    return StartSideCall<v1::DegradeRequest, v1::DegradeResponse>(
        service_context_, *context,
        {[](const v1::DegradeRequest& request) { return EstimateMemoryBytes(request); },
         DegradeImage});
  }
  if (!is_method("Score")) return CallbackGenericService::CreateReactor(context);
  const std::optional<image_metrics::Lpips>& lpips = service_context_.options.lpips;
  return StartSideCall<v1::ScoreRequest, v1::ScoreResponse>(
      service_context_, *context,
      {[&lpips](const v1::ScoreRequest& request) {
         return EstimateMemoryBytes(request, lpips.has_value());
       },
       [&lpips](const v1::ScoreRequest& request,
                const std::stop_token&) -> absl::StatusOr<std::deque<v1::ScoreResponse>> {
         ASSIGN_OR_RETURN(const v1::ScoreResponse score, ScoreImage(request, lpips));
         return std::deque{score};
       }});
}

}  // namespace recon::rpc
