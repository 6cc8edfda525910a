#include "client/cli/ui/ui.h"

#include <httplib.h>
#include <sys/socket.h>

#include <iostream>

#include "absl/strings/str_format.h"
#include "client/cli/flags.h"
#include "client/cli/ui/forwarding.h"
#include "client/cli/ui/page_files.h"
#include "common/limits.h"

namespace recon {
namespace {

constexpr const char* kLoopbackAddress = "127.0.0.1";

// The Host header exposes a name that another site has rebound to the loopback address. Browsers
// send the Origin header with every POST. Any port is accepted, since a tunnel may change it.
bool IsFromOwnPage(const httplib::Request& request) {
  const std::string host = request.get_header_value("Host");
  const std::string name = host.substr(0, host.rfind(':'));
  if (name != kLoopbackAddress && name != "localhost") return false;
  if (!request.has_header("Origin")) return request.method == "GET" || request.method == "HEAD";
  return request.get_header_value("Origin") == "http://" + host;
}

void RestrictAccess(httplib::Server& server) {
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    if (IsFromOwnPage(request)) return httplib::Server::HandlerResponse::Unhandled;
    response.status = httplib::StatusCode::Forbidden_403;
    response.set_content("The Host or Origin header is not that of this page.", "text/plain");
    return httplib::Server::HandlerResponse::Handled;
  });
  // The body of a rejected request is not read, and must not be parsed as the next request.
  server.set_keep_alive_max_count(1);
  server.set_default_headers({{"Content-Security-Policy",
                               "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
                               "form-action 'none'; frame-ancestors 'none'"},
                              {"Cross-Origin-Resource-Policy", "same-origin"},
                              {"X-Content-Type-Options", "nosniff"},
                              {"Cache-Control", "no-store"}});
  server.set_payload_max_length(kMaxRequestBytes);
}

absl::StatusOr<int> BindPort(httplib::Server& server, int port) {
  // The default is SO_REUSEPORT, with which a second process would silently share the port.
  server.set_socket_options([](socket_t socket) {
    constexpr int kEnabled = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &kEnabled, sizeof(kEnabled));
  });
  server.set_tcp_nodelay(true);
  const int bound_port = port == 0 ? server.bind_to_any_port(kLoopbackAddress)
                         : server.bind_to_port(kLoopbackAddress, port) ? port
                                                                       : -1;
  if (bound_port > 0) return bound_port;
  return absl::InvalidArgumentError(
      absl::StrFormat("--port: cannot listen on %s:%d; choose another port, or 0 for any free one",
                      kLoopbackAddress, port));
}

}  // namespace

void AddCommandFlags(CLI::App& command, UiOptions& options) {
  AddConnectionFlags(command, options.server);
  AddNumber(command, "--port", options.port, "Port on 127.0.0.1. 0 selects a free port")
      ->capture_default_str();
}

absl::Status RunCommand(const Client& client, const UiOptions& options) {
  httplib::Server server;
  RestrictAccess(server);
  for (const PageFile& file : ListPageFiles()) {
    server.Get(file.path, [file](const httplib::Request&, httplib::Response& response) {
      response.set_content(file.contents.data(), file.contents.size(), file.media_type);
    });
  }
  server.Post("/convert", [&](const httplib::Request& request, httplib::Response& response) {
    ForwardConversion(client, request, response);
  });
  server.Post("/reconstruct", [&](const httplib::Request& request, httplib::Response& response) {
    ForwardReconstruction(client, request, response);
  });
  const absl::StatusOr<int> port = BindPort(server, options.port);
  if (!port.ok()) return port.status();
  std::cout << absl::StrFormat("open http://%s:%d/\n", kLoopbackAddress, *port) << std::flush;
  if (server.listen_after_bind()) return absl::OkStatus();
  return absl::InternalError("the page's server stopped accepting connections");
}

}  // namespace recon
