#include "server/monitoring/metrics.h"

#include <ranges>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/reasons.h"
#include "server/monitoring/task_names.h"
#include "server/monitoring/usage.h"
#include "server/solvers/registry.h"

namespace recon::monitoring {
namespace {

using absl::ToDoubleSeconds;
using scheduling::JobLabels;
using Boundaries = prometheus::Histogram::BucketBoundaries;

// In seconds. The range covers one step on a GPU up to the largest job on a CPU.
Boundaries MakeDurationBuckets() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,  1,
          2.5,   5,      10,    25,   50,    100,  250, 500,  1000, 2500};
}

prometheus::Labels MakeSolverLabels(std::string_view solver) {
  return {{"solver", std::string(solver)}};
}

prometheus::Labels MakeJobLabels(const JobLabels& job) {
  return {{"task", std::string(job.task)}, {"solver", std::string(job.solver)}};
}

prometheus::Labels MakeOutcomeLabels(const JobLabels& job, const char* outcome) {
  prometheus::Labels labels = MakeJobLabels(job);
  labels["outcome"] = outcome;
  return labels;
}

prometheus::Labels MakeReasonLabels(std::string_view reason) {
  return {{"reason", absl::AsciiStrToLower(reason)}};
}

const char* GetOutcomeLabel(const absl::Status& status) {
  if (status.ok()) return "ok";
  if (absl::IsCancelled(status)) return "cancelled";
  return HasReason(status, kShuttingDown) ? "handed_back" : "failed";
}

}  // namespace

Metrics::Metrics()
    : jobs_(RegisterCounters("recon_jobs_total", "Reconstruct calls that have ended.")),
      steps_(RegisterCounters("recon_steps_total", "Solver steps executed.")),
      refusals_(RegisterCounters("recon_refusals_total",
                                 "Reconstruct calls that were rejected before admission.")),
      requests_(RegisterCounters("recon_requests_total", "Reconstruct calls received.").Add({})),
      resumes_(
          RegisterCounters("recon_resumes_total", "Jobs that resumed from a checkpoint.").Add({})),
      dropped_previews_(RegisterCounters("recon_previews_dropped_total",
                                         "Previews dropped because the client read too slowly.")
                            .Add({})),
      network_pixels_(RegisterCounters("recon_network_pixels_total",
                                       "Pixels processed by the network. Forward and backward "
                                       "passes are counted separately.")
                          .Add({})),
      network_seconds_(RegisterCounters("recon_network_seconds_total",
                                        "Time that the worker spent in network calls.")
                           .Add({})),
      job_seconds_(RegisterHistograms("recon_job_duration_seconds",
                                      "Time from admission to result, for jobs that succeeded.")),
      step_seconds_(RegisterHistograms("recon_step_duration_seconds",
                                       "Duration of one solver step over all its tiles.")),
      wait_seconds_(
          RegisterHistograms("recon_queue_wait_seconds", "Time from admission to the first step.")
              .Add({}, MakeDurationBuckets())),
      preview_seconds_(RegisterHistograms("recon_first_preview_seconds",
                                          "Time from a request to its first preview.")
                           .Add({}, MakeDurationBuckets())),
      batch_tiles_(RegisterHistograms("recon_batch_tiles", "Tiles per network call.")
                       .Add({}, Boundaries{1, 2, 4, 8, 16, 32, 64})),
      queue_depth_(RegisterGauge("recon_queue_depth", "Admitted jobs that have not started.")),
      running_(
          RegisterGauge("recon_jobs_running", "Jobs that have started and are being time-sliced.")),
      work_seconds_(RegisterGauge("recon_queued_work_seconds",
                                  "Estimated time to finish all queued and running jobs.")),
      calls_(
          RegisterGauge("recon_open_calls",
                        "Calls that are being processed or whose response is still being read.")),
      reserved_bytes_(
          RegisterGauge("recon_reserved_memory_bytes", "Memory reserved for the open calls.")) {
  // A series has to exist at zero for rate() to see its first event.
  std::vector<std::string_view> solver_names = {JobLabels().solver};
  for (const solvers::SolverMethod& method : solvers::ListSolverMethods()) {
    const std::string_view solver = solver_names.emplace_back(solvers::GetSolverName(method));
    steps_.Add(MakeSolverLabels(solver));
    step_seconds_.Add(MakeSolverLabels(solver), MakeDurationBuckets());
  }
  for (const char* outcome : {"invalid", "refused"}) {
    jobs_.Add(MakeOutcomeLabels({}, outcome));
    for (const std::string_view task : kTaskNames)
      jobs_.Add(MakeOutcomeLabels({.task = task}, outcome));
  }
  for (const auto [task, solver] : std::views::cartesian_product(kTaskNames, solver_names)) {
    for (const char* outcome : {"ok", "cancelled", "handed_back", "failed"}) {
      jobs_.Add(MakeOutcomeLabels({task, solver}, outcome));
    }
    job_seconds_.Add(MakeJobLabels({task, solver}), MakeDurationBuckets());
  }
  for (const Reason& reason :
       {kInvalidArgument, kUnauthenticated, kNoTokens, kQueueFull, kWaitTooLong, kMemoryFull,
        kTooLarge, kDeadlineTooNear, kUploadTimeout, kBadCheckpoint, kShuttingDown}) {
    refusals_.Add(MakeReasonLabels(reason.name));
  }
}

absl::StatusOr<int> Metrics::Listen(const std::string& address) {
  try {
    exposer_ = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address,
                                               "; it must be a free HOST:PORT of this machine"));
  }
  exposer_->RegisterCollectable(registry_);
  return exposer_->GetListeningPorts().at(0);
}

void Metrics::SetServerInfo(const Build& build) {
  RegisterGauge("recon_build_info", "Always 1.",
                {{"version", RECON_VERSION},
                 {"model", build.model},
                 {"device", c10::DeviceTypeName(build.device.type(), /*lower_case=*/true)},
                 {"precision", build.precision},
                 {"kernels", build.kernels}})
      .Set(1);
  RegisterGauge("recon_kernel_fallback",
                "1 if the optimised GPU kernels failed their check at start-up.")
      .Set(build.kernel_fallback ? 1 : 0);
  RegisterGauge("recon_max_memory_bytes", "The limit on reserved memory (--max-memory).")
      .Set(static_cast<double>(build.max_memory));
  exposer_->RegisterCollectable(usage_ = CollectUsage(build.device));
}

void Metrics::OnLoad(const Load& load) {
  queue_depth_.Set(static_cast<double>(load.waiting));
  running_.Set(static_cast<double>(load.running));
  work_seconds_.Set(ToDoubleSeconds(load.work));
}

void Metrics::OnStart(absl::Duration wait_time) {
  wait_seconds_.Observe(ToDoubleSeconds(wait_time));
}

void Metrics::OnBatch(int64_t tiles, double work, absl::Duration elapsed) {
  batch_tiles_.Observe(static_cast<double>(tiles));
  network_pixels_.Increment(work);
  network_seconds_.Increment(ToDoubleSeconds(elapsed));
}

void Metrics::OnStep(const JobLabels& labels, absl::Duration elapsed) {
  steps_.Add(MakeSolverLabels(labels.solver)).Increment();
  step_seconds_.Add(MakeSolverLabels(labels.solver), MakeDurationBuckets())
      .Observe(ToDoubleSeconds(elapsed));
}

void Metrics::OnEnd(const JobLabels& labels, const absl::Status& status, absl::Duration elapsed) {
  if (status.ok()) {
    job_seconds_.Add(MakeJobLabels(labels), MakeDurationBuckets())
        .Observe(ToDoubleSeconds(elapsed));
  }
  jobs_.Add(MakeOutcomeLabels(labels, GetOutcomeLabel(status))).Increment();
}

void Metrics::OnReservationsChanged(int64_t calls, int64_t bytes) {
  calls_.Set(static_cast<double>(calls));
  reserved_bytes_.Set(static_cast<double>(bytes));
}

void Metrics::OnRefusal(const JobLabels& labels, const absl::Status& status) {
  refusals_.Add(MakeReasonLabels(ReasonOf(status))).Increment();
  jobs_
      .Add(MakeOutcomeLabels({.task = labels.task},
                             absl::IsInvalidArgument(status) ? "invalid" : "refused"))
      .Increment();
}

void Metrics::OnFirstPreview(absl::Duration since_request) {
  preview_seconds_.Observe(ToDoubleSeconds(since_request));
}

Metrics::Counters& Metrics::RegisterCounters(const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(*registry_);
}

Metrics::Histograms& Metrics::RegisterHistograms(const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(*registry_);
}

prometheus::Gauge& Metrics::RegisterGauge(const char* name, const char* help,
                                          const prometheus::Labels& labels) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(*registry_).Add(labels);
}

}  // namespace recon::monitoring
