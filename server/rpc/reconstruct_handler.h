#pragma once

#include <grpcpp/generic/callback_generic_service.h>

#include "recon/v1/reconstructor.grpc.pb.h"
#include "server/rpc/service_context.h"

namespace recon::rpc {

// Starts handling one Reconstruct call, from its request to its last message. Does not block.
grpc::ServerGenericBidiReactor* StartReconstructCall(ServiceContext& service_context,
                                                     grpc::CallbackServerContext& context);

}  // namespace recon::rpc
