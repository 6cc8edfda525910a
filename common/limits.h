// Request limits. Each is checked before any work that it bounds.
#pragma once

#include <cstdint>

namespace recon {

inline constexpr int64_t kMaxRequestBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxPixels = 64'000'000;  // Summed over all pages.
inline constexpr int64_t kMaxPages = 10'000;
inline constexpr int64_t kMaxSide = 16'000;  // Every output format supports this size.
inline constexpr int64_t kMaxKernelSide = 255;
inline constexpr int64_t kMaxFactor = 8;
inline constexpr int64_t kMaxSteps = 10'000;

// The maximum size of a job's state. Including its header, a checkpoint stays below gRPC's default
// message size limit.
inline constexpr int64_t kMaxCheckpointBytes = 4'000'000;

// Files are streamed in parts of this size, well under gRPC's default limit of 4 MiB a message.
inline constexpr int64_t kPartBytes = int64_t{1} << 20;

}  // namespace recon
