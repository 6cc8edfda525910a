#include "server/app/cgroup_limits.h"

#include <sys/sysinfo.h>

#include <climits>
#include <fstream>
#include <map>

#include "tests/support/testing.h"

namespace recon::app {
namespace {

int64_t ReadLimitFromFiles(
    const std::string& groups, const std::map<std::string, std::string>& files,
    const std::function<int64_t(const std::filesystem::path&)>& read_limit = ReadCpuLimit) {
  const TempDirectory root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  };
  write("proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write("sys/fs/cgroup/" + name, text);
  return read_limit(root.path());
}

TEST(CpuLimitTest, ReturnsMinimumQuotaOfCgroupAndAncestors) {
  EXPECT_EQ(ReadLimitFromFiles("0::/", {{"cpu.max", "400000 100000"}}), 4);
  EXPECT_EQ(ReadLimitFromFiles("0::/pod/app", {{"pod/cpu.max", "125000 50000"},
                                               {"pod/app/cpu.max", "max 100000"},
                                               {"other/cpu.max", "1 1"}}),
            3);
  EXPECT_EQ(ReadLimitFromFiles("0::/", {{"cpu.max", "10000 100000"}}), 1);
}

TEST(CpuLimitTest, ReadsCgroupV1) {
  EXPECT_EQ(ReadLimitFromFiles("5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
                               {{"cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                                {"cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            2);
}

TEST(CpuLimitTest, IsUnboundedWithNoQuota) {
  EXPECT_EQ(ReadLimitFromFiles("0::/", {{"cpu.max", "max 100000"}}), INT_MAX);
  EXPECT_EQ(ReadLimitFromFiles(
                "1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
            INT_MAX);
}

TEST(MemoryLimitTest, ReturnsMinimumLimitOrPhysicalMemory) {
  EXPECT_EQ(
      ReadLimitFromFiles("0::/pod/app", {{"pod/memory.max", "4096"}, {"pod/app/memory.max", "max"}},
                         ReadMemoryLimit),
      4096);
  EXPECT_EQ(
      ReadLimitFromFiles("5:memory:/", {{"memory/memory.limit_in_bytes", "8192"}}, ReadMemoryLimit),
      8192);
  struct sysinfo system_info{};
  ASSERT_EQ(sysinfo(&system_info), 0);
  EXPECT_EQ(ReadLimitFromFiles("0::/", {{"memory.max", "max"}}, ReadMemoryLimit),
            static_cast<int64_t>(system_info.totalram * system_info.mem_unit));
}

}  // namespace
}  // namespace recon::app
