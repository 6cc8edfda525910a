recon_library(rpc ATEN
  SOURCES auth.cc call_reactor.cc certificate_watcher.cc checkpoint_codec.cc images.cc job_log.cc
          memory_estimate.cc reconstruct_handler.cc
          requests.cc response_builder.cc server.cc service.cc service_context.cc side_calls.cc
          solver_options.cc
  LINKS recon_health_proto recon_image_metrics recon_log recon_serving recon_wire
        absl::random_random gRPC::grpc++_reflection OpenSSL::Crypto)
