// The gRPC service. It only dispatches each call's work to other threads.
#pragma once

#include <grpcpp/generic/callback_generic_service.h>

#include "recon/v1/reconstructor.grpc.pb.h"
#include "server/rpc/service_context.h"

namespace recon::rpc {

class Service final : public grpc::CallbackGenericService {
 public:
  // `service_context` must outlive the service, and the service must outlive the gRPC server.
  explicit Service(ServiceContext& service_context) : service_context_(service_context) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

  // Register it too, so that reflection lists the service. It handles no call.
  grpc::Service& declaration() { return declaration_; }

 private:
  using Api = v1::Reconstructor;

  ServiceContext& service_context_;
  Api::WithGenericMethod_Reconstruct<Api::WithGenericMethod_Degrade<
      Api::WithGenericMethod_Score<Api::WithGenericMethod_GetServerInfo<Api::Service>>>>
      declaration_;
};

}  // namespace recon::rpc
