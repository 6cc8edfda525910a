// Converts the API's requests to the pipeline's, and decodes their files.
#pragma once

#include "absl/status/statusor.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/pipeline/degrade.h"
#include "server/pipeline/request.h"

namespace recon::rpc {

absl::StatusOr<pipeline::RestoreRequest> ParseRequest(const v1::ReconstructRequest& message,
                                                      uint64_t seed, ImageFormat output_format);
absl::StatusOr<pipeline::DegradeRequest> ParseRequest(const v1::DegradeRequest& message,
                                                      uint64_t seed, ImageFormat output_format);

}  // namespace recon::rpc
