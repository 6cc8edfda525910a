#pragma once

#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/server.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/rpc/service.h"
#include "server/serving/worker.h"

namespace recon::rpc {

// Owns the worker and the listening gRPC server, with the standard health and reflection services.
class Server {
 public:
  // Each address is HOST:PORT. Port 0 selects a free port.
  struct Addresses {
    std::string service;
    // If set, a second listener serves only health checks, for probes that do not support TLS.
    std::string health;
  };

  // Warms up `prior` before opening the ports, so a server that responds is ready. `prior` and
  // `monitor` must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Addresses& addresses,
                                                       ServiceOptions options,
                                                       const model::Prior& prior,
                                                       scheduling::Monitor& monitor);

  // Drains with no grace period, and gives clients a few seconds to read their final messages.
  ~Server();

  // Sets readiness to NOT_SERVING and calls Scheduler::Drain.
  void Drain(absl::Duration grace);
  // Blocks until no call holds a reservation, `timeout` has passed or a stop is requested.
  void WaitUntilIdle(absl::Duration timeout, const std::stop_token& stop_token = {}) {
    service_context_->admission_controller.WaitUntilIdle(timeout, stop_token);
  }
  // Returns an error once the device has failed. The server can then only be drained.
  absl::Status fault() const;

  int port() const { return port_; }
  int health_port() const { return health_port_; }

 private:
  Server() = default;
  void SetHealth(bool ready, bool alive);

  Credentials credentials_;
  std::unique_ptr<serving::Worker> worker_;
  std::unique_ptr<ServiceContext> service_context_;
  std::unique_ptr<Service> service_;
  // gRPC does not start a server that has no service.
  grpc::CallbackGenericService placeholder_service_;
  std::unique_ptr<grpc::Server> server_, health_server_;
  int port_ = 0, health_port_ = 0;
};

}  // namespace recon::rpc
