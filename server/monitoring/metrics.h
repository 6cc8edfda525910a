// The Prometheus metrics. Their names and labels are part of the public interface; labels come
// from fixed sets, never from a request's text.
#pragma once

#include <c10/core/Device.h>
#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/scheduling/monitor.h"

namespace recon::monitoring {

class Metrics final : public scheduling::Monitor {
 public:
  struct Build {
    std::string model, precision, kernels;
    c10::Device device;
    bool kernel_fallback = false;
    int64_t max_memory = 0;
  };

  Metrics();

  // Serves /metrics at `address` ("HOST:PORT") until destruction. Returns the bound port, which the
  // system chooses if PORT is 0.
  absl::StatusOr<int> Listen(const std::string& address);
  // Exports the build and resource usage metrics. Call it once, after Listen.
  void SetServerInfo(const Build& build);

  void OnLoad(const Load& load) override;
  void OnStart(absl::Duration wait_time) override;
  void OnBatch(int64_t tiles, double work, absl::Duration elapsed) override;
  void OnStep(const scheduling::JobLabels& labels, absl::Duration elapsed) override;
  void OnEnd(const scheduling::JobLabels& labels, const absl::Status& status,
             absl::Duration elapsed) override;
  void OnReservationsChanged(int64_t calls, int64_t bytes) override;
  void OnRequest() override { requests_.Increment(); }
  void OnRefusal(const scheduling::JobLabels& labels, const absl::Status& status) override;
  void OnResume() override { resumes_.Increment(); }
  void OnFirstPreview(absl::Duration since_request) override;
  void OnPreviewDropped() override { dropped_previews_.Increment(); }

 private:
  using Counters = prometheus::Family<prometheus::Counter>;
  using Histograms = prometheus::Family<prometheus::Histogram>;

  Counters& RegisterCounters(const char* name, const char* help);
  Histograms& RegisterHistograms(const char* name, const char* help);
  prometheus::Gauge& RegisterGauge(const char* name, const char* help,
                                   const prometheus::Labels& = {});

  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  Counters &jobs_, &steps_, &refusals_;
  prometheus::Counter &requests_, &resumes_, &dropped_previews_, &network_pixels_,
      &network_seconds_;
  Histograms &job_seconds_, &step_seconds_;
  prometheus::Histogram &wait_seconds_, &preview_seconds_, &batch_tiles_;
  prometheus::Gauge &queue_depth_, &running_, &work_seconds_, &calls_, &reserved_bytes_;
  std::shared_ptr<prometheus::Collectable> usage_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace recon::monitoring
