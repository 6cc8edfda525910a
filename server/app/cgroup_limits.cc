#include "server/app/cgroup_limits.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace recon::app {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> ListCgroupDirectories(const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    // The format is ID:CONTROLLERS:PATH. In a container, the process's cgroup may be mounted at the
    // root of the hierarchy regardless of PATH.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    groups.push_back(root / "sys/fs/cgroup" / fields.at(1));
    for (const fs::path& name : fs::path(fields.at(2)).relative_path()) {
      groups.push_back(groups.back() / name);
    }
  }
  return groups;
}

}  // namespace

int ReadCpuLimit(const fs::path& root) {
  int limit = INT_MAX;
  for (const fs::path& group : ListCgroupDirectories(root)) {
    double quota = 0, period = 0;  // With no limit, the quota is "max" or -1.
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota <= 0 || period <= 0) continue;
    limit = static_cast<int>(std::clamp<double>(quota / period + 0.5, 1, limit));
  }
  return limit;
}

int64_t ReadMemoryLimit(const fs::path& root) {
  int64_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : ListCgroupDirectories(root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t bytes = 0; std::ifstream(group / name) >> bytes) limit = std::min(limit, bytes);
    }
  }
  return limit;
}

}  // namespace recon::app
