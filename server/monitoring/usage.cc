#include "server/monitoring/usage.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <prometheus/metric_family.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

namespace recon::monitoring {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

class UsageCollector final : public prometheus::Collectable {
 public:
  explicit UsageCollector(c10::Device device) : device_(device) {}

  std::vector<MetricFamily> Collect() const override {
    int64_t mapped_pages = 0, resident_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
    return {MakeGauge("process_resident_memory_bytes", "Resident memory size in bytes.",
                      resident_pages * sysconf(_SC_PAGESIZE)),
            MakeGauge("recon_device_memory_bytes", "GPU memory held by LibTorch, or 0 on a CPU.",
                      GetDeviceReservedBytes()),
            {"process_cpu_seconds_total",
             "Total user and system CPU time spent in seconds.",
             MetricType::Counter,
             {{.counter = {static_cast<double>(std::clock()) / CLOCKS_PER_SEC}}}}};
  }

 private:
  static MetricFamily MakeGauge(const char* name, const char* help, int64_t value) {
    return {name, help, MetricType::Gauge, {{.gauge = {static_cast<double>(value)}}}};
  }

  int64_t GetDeviceReservedBytes() const {
    if (device_.is_cpu()) return 0;
    const auto stats = c10::getDeviceAllocator(device_.type())
                           ->getDeviceStats(std::max<c10::DeviceIndex>(device_.index(), 0));
    return stats.reserved_bytes[static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE)]
        .current;
  }

  c10::Device device_;
};

}  // namespace

std::shared_ptr<prometheus::Collectable> CollectUsage(c10::Device device) {
  return std::make_shared<UsageCollector>(device);
}

}  // namespace recon::monitoring
