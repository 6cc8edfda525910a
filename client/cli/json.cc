#include "client/cli/json.h"

#include <google/protobuf/util/json_util.h>

#include <nlohmann/json.hpp>

#include "common/status.h"

namespace recon {

std::string QuoteJson(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

absl::StatusOr<std::string> FormatJson(const google::protobuf::Message& message) {
  std::string text;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      message, &text,
      {.always_print_fields_with_no_presence = true, .preserve_proto_field_names = true}));
  return text;
}

}  // namespace recon
