#include "server/app/flags.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/flags.h"

namespace recon::app {
namespace {

// Without a host, the servers would listen on every interface.
std::string CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  const bool valid = colon != 0 && colon != std::string::npos &&
                     absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= UINT16_MAX;
  return valid ? "" : "is " + address + "; HOST:PORT is required, such as 127.0.0.1:50051";
}

void AddListenerFlags(CLI::App& app, Flags& flags) {
  const auto add_address_flag = [&](const char* name, std::string& value, const char* help) {
    app.add_option(name, value, help)->type_name("HOST:PORT")->check(CheckAddress);
  };
  add_address_flag("--listen", flags.listen, "Address of the gRPC service");
  add_address_flag("--metrics-listen", flags.metrics_listen,
                   "Address of the Prometheus metrics endpoint");
  add_address_flag("--health-listen", flags.health_listen,
                   "Additional address that serves only gRPC health checks, without TLS");

  const auto add_file_flag = [&](const char* name, std::string& path, const char* help) {
    app.add_option(name, path, help)->type_name("FILE");
  };
  rpc::Access& access = flags.service.access;
  add_file_flag("--tls-cert", access.tls.certificate, "The server's certificate chain, in PEM");
  add_file_flag("--tls-key", access.tls.key, "Private key for --tls-cert, in PEM");
  add_file_flag("--tls-client-ca", access.tls.authority,
                "Require a client certificate signed by this CA");
  add_file_flag("--token-file", access.token_file,
                "Require a bearer token from this file, which has one token per line");
  app.add_flag("--insecure", access.insecure,
               "Allow a non-loopback address without TLS or authentication");
}

void AddLimitFlags(CLI::App& app, Flags& flags) {
  const auto add_duration_flag = [&](const char* name, absl::Duration& value, const char* help) {
    AddSeconds(app, name, value, help)->default_str(absl::StrCat(absl::ToDoubleSeconds(value)));
  };
  AddNumber(app, "--max-queue", flags.service.max_queue,
            "Queue capacity. At most this number + 1 jobs are admitted at a time")
      ->check(CLI::Range(0, 10'000));
  add_duration_flag("--max-wait", flags.service.max_wait,
                    "Reject a job whose estimated wait to start exceeds this duration");
  AddNumber(app, "--max-memory", flags.max_memory_mib,
            "Limit on the total memory reserved by all calls. Default: the machine's or "
            "container's memory, minus a reserve for the network")
      ->type_name("MIB")
      ->check(CLI::Range(1, 1 << 30).description(""));
  add_duration_flag("--client-timeout", flags.service.client_timeout,
                    "Time that a client has to accept each message. It has five times as long to "
                    "upload its request");
  add_duration_flag("--grace", flags.grace, "Time that jobs have to finish after SIGTERM");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Restores images with a diffusion model as the prior, over gRPC.", "recon-server");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", RECON_VERSION);
  AddModelFlags(app, flags.model);
  app.add_flag("--lpips", flags.lpips, "Enable the LPIPS score, which downloads VGG-16 (553 MB)");
  app.add_flag("--download-only", flags.download_only, "Download the model to the cache, and exit");
  AddListenerFlags(app, flags);
  AddLimitFlags(app, flags);
  using Level = absl::LogSeverityAtLeast;
  const std::map<std::string, Level> levels = {
      {"info", Level::kInfo}, {"warning", Level::kWarning}, {"error", Level::kError}};
  app.add_option_function<std::string>(
         "--log-level", [&](const std::string& name) { flags.log_level = levels.at(name); })
      ->default_str("info")
      ->check(CLI::IsMember(levels));
  BindEnvironmentVariables(app, "RECON_");
  try {
    app.parse(argc, argv);
    CheckEnvironmentVariables(app);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return flags;
}

}  // namespace recon::app
