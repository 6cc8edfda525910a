recon_library(client SOURCES client.cc connection.cc retry_policy.cc
  LINKS recon_wire absl::random_random)
# Apart, since a program may well link the health messages already.
recon_library(health_client SOURCES health.cc LINKS recon_client recon_health_proto)
add_subdirectory(cli)
