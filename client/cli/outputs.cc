#include "client/cli/outputs.h"

#include <unistd.h>

#include <iostream>

#include "absl/strings/str_format.h"
#include "client/cli/json.h"
#include "client/cli/progress_bar.h"
#include "common/files.h"
#include "common/status.h"

namespace recon {

namespace fs = std::filesystem;

namespace {

absl::Status CheckStream(const std::ostream& stream) {
  return stream ? absl::OkStatus() : absl::UnknownError("cannot write to standard output");
}

absl::Status PrintLine(std::ostream& stream, std::string_view text) {
  WriteLine(stream, text);
  return CheckStream(stream);
}

}  // namespace

absl::Status CheckOutput(const fs::path& output) {
  if (output != kStandardStream) return MapToInvalidArgument(AtomicFile::Create(output).status());
  if (isatty(STDOUT_FILENO) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "standard output is a terminal; redirect it, or pass a file to --output");
}

absl::Status CheckJobOutput(const JobOptions& options, const fs::path& output) {
  if (output == kStandardStream || options.output.replace_input) return CheckOutput(output);
  for (const std::string& input :
       {options.input, options.degradation.mask, options.degradation.kernel}) {
    if (std::error_code error; fs::equivalent(input, output, error)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s is also an input; choose another output, or pass --replace-input", output.string()));
    }
  }
  return CheckOutput(output);
}

absl::Status CheckExtraOutput(const JobOptions& options, std::string_view flag,
                              const fs::path& output) {
  RETURN_IF_ERROR(CheckJobOutput(options, output));
  if (fs::weakly_canonical(fs::absolute(output)) ==
      fs::weakly_canonical(fs::absolute(options.output.path))) {
    return absl::InvalidArgumentError(absl::StrFormat("%s and --output are the same file", flag));
  }
  return absl::OkStatus();
}

absl::Status WriteOutput(const fs::path& output, std::string_view bytes) {
  if (output != kStandardStream) return WriteFile(output, bytes);
  return CheckStream(std::cout << bytes << std::flush);
}

absl::Status PrintResult(bool json, const google::protobuf::Message& message,
                         std::string_view text) {
  if (!json) return PrintLine(std::cout, text);
  ASSIGN_OR_RETURN(const std::string object, FormatJson(message));
  return PrintLine(std::cout, object);
}

absl::Status PrintJobResult(const JobOptions& options, const google::protobuf::Message& message,
                            std::string_view text, const fs::path& output) {
  std::ostream& stream = options.output.path == kStandardStream ? std::cerr : std::cout;
  if (!options.json) return PrintLine(stream, text);
  ASSIGN_OR_RETURN(std::string object, FormatJson(message));
  object.insert(1, absl::StrFormat(R"("input":%s,"output":%s,)",
                                   options.input.empty() ? "null" : QuoteJson(options.input),
                                   QuoteJson(output.string())));
  return PrintLine(stream, object);
}

}  // namespace recon
