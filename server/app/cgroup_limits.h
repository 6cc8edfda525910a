// Reads the resource limits of this process's cgroup and its ancestors, in cgroup v2 or v1.
#pragma once

#include <cstdint>
#include <filesystem>

namespace recon::app {

// Returns the CPU quota as a thread count, or INT_MAX if there is no quota. OpenMP detects only the
// host's core count, and a team of that size is throttled at every barrier.
int ReadCpuLimit(const std::filesystem::path& root = "/");

// Returns the memory limit in bytes, capped at the machine's physical memory.
int64_t ReadMemoryLimit(const std::filesystem::path& root = "/");

}  // namespace recon::app
