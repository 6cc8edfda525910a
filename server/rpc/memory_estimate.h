// Estimates the peak memory of a call before it allocates any. The factors are measured
// peaks, rounded up.
#pragma once

#include <cstdint>

#include "recon/v1/reconstructor.pb.h"

namespace recon::rpc {

// For the request's own bytes and its stream. It parses no image.
int64_t EstimateMessageBytes(int64_t request_bytes);
int64_t EstimateMessageBytes(const google::protobuf::Message& request);

// These read the images' headers, and include the message.
int64_t EstimateMemoryBytes(const v1::DegradeRequest& request);
int64_t EstimateMemoryBytes(const v1::ScoreRequest& request, bool lpips);
// It covers decoding and encoding, but not the solver.
int64_t EstimateMemoryBytes(const v1::ReconstructRequest& request);

// The additional memory to restore `pixel_count` pixels of the result.
int64_t EstimateSolverBytes(int64_t pixel_count);
// The part of that which an unsent preview holds after the job has ended.
int64_t EstimatePreviewBytes(int64_t pixel_count);

}  // namespace recon::rpc
