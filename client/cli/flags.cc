#include "client/cli/flags.h"

#include "absl/strings/str_cat.h"

namespace recon {

void AddConnectionFlags(CLI::App& command, ServerOptions& options) {
  ConnectionOptions& connection = options.connection;
  const auto set_group = [](CLI::Option* option) { return option->group("CONNECTION"); };
  const auto add_file_option = [&](const char* name, std::string& path, const char* help) {
    set_group(command.add_option(name, path, help))->type_name("FILE");
  };
  set_group(command.add_option("--server", options.address))
      ->type_name("HOST:PORT")
      ->envname("RECON_SERVER")
      ->capture_default_str();
  set_group(command.add_flag("--tls", connection.tls, "Use TLS with the system's CA certificates"));
  add_file_option("--tls-ca", connection.tls_files.authority,
                  "Use TLS and trust only this CA certificate");
  add_file_option("--tls-cert", connection.tls_files.certificate,
                  "Client certificate for mutual TLS");
  add_file_option("--tls-key", connection.tls_files.key, "Private key for --tls-cert");
  add_file_option("--token-file", connection.token_file,
                  "File whose first line is sent as the bearer token");
  set_group(command.add_flag("--insecure", connection.insecure, "Send the token even without TLS"));
  set_group(AddSeconds(command, "--timeout", connection.timeout,
                       "Timeout per job. A job that cannot meet it is rejected immediately"));
  set_group(AddSeconds(
      command, "--retry-for", connection.retry_for,
      absl::StrCat("Retry timeout while servers are at capacity or unavailable. Default: ",
                   absl::ToInt64Seconds(connection.retry_for))));
}

void AddJsonFlag(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print the result as JSON");
}

void AddOutputFlags(CLI::App& command, JobOptions& options) {
  command.add_option("-o,--output", options.output.path, "Output file, or - for standard output")
      ->required();
  command
      .add_option("--format", options.output.format, "Default: derived from the output's extension")
      ->check(CLI::IsMember({"png", "jpg", "webp", "tif", "npy"}));
  AddNumber(command, "--jpeg-quality", options.output.jpeg_quality, "Default: 95")
      ->check(CLI::Range(1, 100));
  AddNumber(command, "--seed", options.seed, "Default: a random seed, which is reported");
}

void AddInputFlags(CLI::App& command, JobOptions& options) {
  command.add_flag("--strip-metadata", options.output.strip_metadata,
                   "Remove all metadata except the colour space");
  command.add_flag("--replace-input", options.output.replace_input,
                   "Allow the output to overwrite an input");
  AddNumber(command, "--noise", options.degradation.noise,
            "Standard deviation of the noise, as a fraction of full scale");
}

CLI::App& AddDegradationGroup(CLI::App& command, size_t min_option_count) {
  return *command.add_option_group("Degradation")->require_option(min_option_count, 1);
}

void AddMaskFlags(CLI::App& command, CLI::App& group, DegradationOptions& options) {
  command.add_flag("--invert-mask", options.invert_mask, "Swap missing and known pixels");
  group.add_flag("--mask-from-alpha", options.mask_from_alpha,
                 "Treat transparent pixels as missing");
  group
      .add_option("--mask", options.mask,
                  "Mask image that marks the missing pixels, or a directory of masks matched to "
                  "the inputs by name")
      ->type_name("PATH");
  AddNumberList(group, "--box", "X,Y,W,H", options.boxes,
                "Rectangle of missing pixels, in integer coordinates. It may be repeated")
      ->trigger_on_parse();
  AddNumber(command, "--dilate", options.dilate, "Grow the mask by N pixels")->type_name("N");
}

void AddBlurFlags(CLI::App& group, DegradationOptions& options) {
  AddNumber(group, "--gaussian", options.gaussian, "Gaussian blur standard deviation, in pixels")
      ->type_name("STD");
  AddNumberList(
      group, "--motion", "LENGTH,ANGLE", options.motion,
      "Motion blur length in pixels, and angle in degrees anticlockwise from the horizontal");
  AddNumber(group, "--defocus", options.defocus, "Defocus blur radius, in pixels")
      ->type_name("RADIUS");
  group
      .add_option("--kernel", options.kernel, "Point-spread function, as a text matrix or an image")
      ->type_name("FILE");
}

void AddDownscaleFlags(CLI::App& command, CLI::App& group, DegradationOptions& options) {
  CLI::Option* factor =
      AddNumber(group, "--factor", options.factor, "Scale factor, 2 to 8")->type_name("N");
  command.add_option("--filter", options.filter, "Downsampling filter")
      ->check(CLI::IsMember({"bicubic", "area"}))
      ->capture_default_str()
      ->needs(factor);
}

}  // namespace recon
