#include "server/rpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <utility>

#include "common/limits.h"
#include "common/reasons.h"
#include "common/status.h"
#include "grpc/health/v1/health.pb.h"

namespace recon::rpc {
namespace {

// The health check service name that stays SERVING during a drain.
constexpr const char* kLivenessServiceName = "liveness";
constexpr absl::Duration kFinalReadTimeout = absl::Seconds(4);

absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(
    grpc::ServerBuilder& builder, const std::string& address,
    std::shared_ptr<grpc::ServerCredentials> credentials, int& port) {
  builder.AddListeningPort(address, std::move(credentials), &port);
  // Otherwise a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server != nullptr) return server;
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", address, "; it must be a free HOST:PORT of this machine"));
}

void SetLimits(grpc::ServerBuilder& builder, const ServiceOptions& options) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // The health and reflection services read their requests with no reservation. At this limit,
  // which is above that of reserved uploads, gRPC resets streams.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize((options.GetUploadSlotCount() + 2) * kMaxRequestBytes));
  // Keepalive pings cancel the job of a client that is lost without closing its connection.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  // A maximum connection age makes later calls reconnect, so that they pick up new replicas and
  // certificates. Calls in progress continue.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, 120'000);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Addresses& addresses,
                                                      ServiceOptions options,
                                                      const model::Prior& prior,
                                                      scheduling::Monitor& monitor) {
  std::unique_ptr<Server> self(new Server);
  ASSIGN_OR_RETURN(self->credentials_, MakeCredentials(options.access, addresses.service));
  ASSIGN_OR_RETURN(self->worker_,
                   serving::Worker::Start(prior, monitor,
                                          {.max_wait = options.max_wait,
                                           .on_device_failure = options.on_device_failure}));
  self->service_context_ = std::make_unique<ServiceContext>(std::move(options), prior,
                                                            self->worker_->scheduler(), monitor);
  self->service_ = std::make_unique<Service>(*self->service_context_);

  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  SetLimits(builder, self->service_context_->options);
  builder.RegisterService(&self->service_->declaration());
  builder.RegisterCallbackGenericService(self->service_.get());
  ASSIGN_OR_RETURN(self->server_,
                   Listen(builder, addresses.service, self->credentials_.server, self->port_));
  if (!addresses.health.empty()) {
    grpc::ServerBuilder health_builder;
    health_builder.RegisterCallbackGenericService(&self->placeholder_service_);
    ASSIGN_OR_RETURN(self->health_server_,
                     Listen(health_builder, addresses.health, grpc::InsecureServerCredentials(),
                            self->health_port_));
  }
  self->SetHealth(/*ready=*/true, /*alive=*/true);
  return self;
}

Server::~Server() {
  if (server_ == nullptr) return;
  Drain(absl::ZeroDuration());
  // Shutdown would also wait for open health Watch streams.
  WaitUntilIdle(kFinalReadTimeout);
  const auto shutdown_deadline = absl::ToChronoTime(absl::Now() + absl::Milliseconds(500));
  server_->Shutdown(shutdown_deadline);
  if (health_server_ != nullptr) health_server_->Shutdown(shutdown_deadline);
  service_context_->thread_pools.WaitUntilIdle();
}

void Server::Drain(absl::Duration grace) {
  SetHealth(/*ready=*/false, /*alive=*/fault().ok());
  worker_->scheduler().Drain(grace);
}

absl::Status Server::fault() const {
  const absl::Status closed = worker_->scheduler().closed();
  return HasReason(closed, kDeviceFailed) ? closed : absl::OkStatus();
}

void Server::SetHealth(bool ready, bool alive) {
  for (grpc::Server* server : {server_.get(), health_server_.get()}) {
    if (server == nullptr) continue;
    grpc::HealthCheckServiceInterface& health = *server->GetHealthCheckService();
    health.SetServingStatus("", ready);
    health.SetServingStatus(v1::Reconstructor::service_full_name(), ready);
    health.SetServingStatus(kLivenessServiceName, alive);
  }
}

}  // namespace recon::rpc
