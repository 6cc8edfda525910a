#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace recon {

// Returns `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string QuoteJson(std::string_view text);

// Returns `message` as one line of JSON, with the field names of its proto file.
absl::StatusOr<std::string> FormatJson(const google::protobuf::Message& message);

}  // namespace recon
