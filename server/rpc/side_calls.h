// Computes the responses of the Degrade and Score calls, synchronously and independently of gRPC.
#pragma once

#include <deque>

#include "absl/status/statusor.h"
#include "recon/v1/reconstructor.pb.h"
#include "server/image_metrics/lpips.h"

namespace recon::rpc {

absl::StatusOr<std::deque<v1::DegradeResponse>> DegradeImage(const v1::DegradeRequest& request,
                                                             const std::stop_token& stop_token);

absl::StatusOr<v1::ScoreResponse> ScoreImage(const v1::ScoreRequest& request,
                                             const std::optional<image_metrics::Lpips>& lpips);

}  // namespace recon::rpc
