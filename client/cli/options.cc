#include "client/cli/options.h"

#include "absl/strings/str_replace.h"

namespace recon {

std::string ToFlagName(std::string_view field) { return absl::StrReplaceAll(field, {{"_", "-"}}); }

}  // namespace recon
