function(recon_proto_library name)
  recon_library(${name} SOURCES ${ARGN} LINKS gRPC::grpc++ protobuf::libprotobuf)
  target_include_directories(recon_${name} SYSTEM PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
  protobuf_generate(TARGET recon_${name})
  protobuf_generate(TARGET recon_${name} LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                    PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
endfunction()

recon_proto_library(proto
  recon/v1/reconstructor.proto recon/wire/v1/checkpoint.proto recon/wire/v1/errors.proto)
recon_proto_library(health_proto grpc/health/v1/health.proto)
