#include "server/app/serve.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <malloc.h>
#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "common/access.h"
#include "common/image/image.h"
#include "common/status.h"
#include "common/termination.h"
#include "server/app/cgroup_limits.h"
#include "server/kernels/cpu/huge_pages.h"
#include "server/monitoring/log.h"
#include "server/monitoring/metrics.h"
#include "server/rpc/server.h"
#include "server/tensor/catch_as_status.h"

// From LLVM's OpenMP runtime, which has read the environment before main. GCC's omp.h lacks it.
// NOLINTNEXTLINE(readability-identifier-naming,readability-redundant-declaration)
extern "C" void kmp_set_defaults(const char* settings);

namespace recon::app {
namespace {

// A signal handler must not lock a mutex, so every event of a shutdown posts this semaphore.
sem_t shutdown_semaphore;
std::atomic<bool> should_skip_grace = false;

void RequestShutdown(bool skip_grace) {
  if (skip_grace) should_skip_grace = true;
  sem_post(&shutdown_semaphore);
}

void WaitForShutdownEvent() {
  while (sem_wait(&shutdown_semaphore) != 0) continue;
}

std::string ReplacePort(const std::string& address, int port) {
  return absl::StrCat(address.substr(0, address.rfind(':')), ":", port);
}

int64_t ComputeDefaultMaxMemory(c10::Device device) {
  // Memory for the weights, the libraries, and the activations of one network call with a gradient.
  constexpr int64_t kCpuNetworkBytes = int64_t{2} << 30, kGpuNetworkBytes = int64_t{12} << 30;
  const auto subtract_network = [](int64_t total_bytes, int64_t network_bytes) {
    return std::max(total_bytes - network_bytes, total_bytes / 4);
  };
  const int64_t host_bytes = subtract_network(ReadMemoryLimit(), kCpuNetworkBytes);
  if (device.is_cpu()) return host_bytes;
  const auto [free_bytes, total_bytes] =
      c10::getDeviceAllocator(device.type())
          ->getMemoryInfo(std::max<c10::DeviceIndex>(device.index(), 0));
  return std::min(host_bytes,
                  subtract_network(static_cast<int64_t>(total_bytes), kGpuNetworkBytes));
}

absl::Status RunUntilStopped(rpc::Server& server, absl::Duration grace) {
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int signal_number) { RequestShutdown(signal_number == SIGINT); });
  }
  WaitForShutdownEvent();
  if (should_skip_grace) grace = absl::ZeroDuration();
  monitoring::Log(absl::LogSeverity::kInfo, "draining",
                  {{"grace_seconds", absl::ToDoubleSeconds(grace)}});
  server.Drain(grace);
  const std::jthread idle_waiter([&](const std::stop_token& stop_token) {
    server.WaitUntilIdle(grace, stop_token);
    RequestShutdown(/*skip_grace=*/true);
  });
  // A second signal or a device failure also ends the grace period.
  WaitForShutdownEvent();
  return server.fault();
}

absl::Status Serve(Flags flags, const ModelLoader& load) {
  if (flags.download_only) return DownloadModel(flags.model.model, flags.lpips);
  rpc::ServiceOptions& service = flags.service;
  sem_init(&shutdown_semaphore, /*pshared=*/0, /*value=*/0);
  service.on_device_failure = [] { RequestShutdown(/*skip_grace=*/true); };
  // Validate the credentials before loading the model, whose download may take minutes.
  RETURN_IF_ERROR(rpc::MakeCredentials(service.access, flags.listen).status());
  monitoring::Metrics metrics;
  ASSIGN_OR_RETURN(const int metrics_port,
                   AddErrorContext("--metrics-listen", metrics.Listen(flags.metrics_listen)));
  ASSIGN_OR_RETURN(const Model model, load(flags.model));
  if (!model.rejection.ok()) {
    monitoring::Log(
        absl::LogSeverity::kWarning, "kernel_fallback",
        {{"message", absl::StrCat("serving on the slow reference operations, because the tuned "
                                  "ones failed their check: ",
                                  model.rejection.message())}});
  }
  if (flags.lpips) {
    ASSIGN_OR_RETURN(service.lpips, AddErrorContext("--lpips", LoadLpips()));
  }
  const c10::Device device = model.prior->device();
  service.model = flags.model.model;
  service.weights_id = model.weights_id;
  service.precision = model.precision;
  service.kernels = model.kernels;
  service.max_memory =
      flags.max_memory_mib ? *flags.max_memory_mib << 20 : ComputeDefaultMaxMemory(device);
  metrics.SetServerInfo({service.model, model.precision, model.kernels, device,
                         !model.rejection.ok(), service.max_memory});

  ASSIGN_OR_RETURN(const auto server, rpc::Server::Start({flags.listen, flags.health_listen},
                                                         service, *model.prior, metrics));
  std::cout << "ready on " << ReplacePort(flags.listen, server->port()) << " with " << service.model
            << " (" << model.kernels << ", " << model.precision << "); ";
  if (!flags.health_listen.empty()) {
    std::cout << "health on " << ReplacePort(flags.health_listen, server->health_port()) << " and ";
  }
  std::cout << "metrics at http://" << ReplacePort(flags.metrics_listen, metrics_port)
            << "/metrics\n"
            << std::flush;
  return RunUntilStopped(*server, flags.grace);
}

}  // namespace

int ServerMain(int argc, char** argv, const ModelLoader& load) {
  const auto parsed = ParseFlags(argc, argv);
  if (const int* code = std::get_if<int>(&parsed)) return *code;
  const auto& flags = std::get<Flags>(parsed);
  // An OpenMP thread that waits at a barrier would yield its time slice to any busy request thread,
  // and so delay its team. It spins for a millisecond instead, and then sleeps.
  kmp_set_defaults("KMP_USE_YIELD=0|KMP_BLOCKTIME=1");
  // With one malloc arena per thread, each arena would grow to its own peak usage.
  mallopt(M_ARENA_MAX, 2);  // NOLINT(concurrency-mt-unsafe): no other thread has started.
  DisableOpenSslCleanup();
  monitoring::StartLog(flags.log_level);
  InitVips();
  SetCodecThreadCount(flags.model.threads.value_or(ReadCpuLimit()));
  // Until RunUntilStopped replaces the handlers, there is no job to drain.
  ExitOnTerminationSignal("recon-server: stopped\n");
  kernels::UseHugePages();
  const absl::Status status = tensor::CatchAsStatus([&] { return Serve(flags, load); });
  monitoring::FlushLog();
  if (!status.ok()) std::cerr << "recon-server: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace recon::app
