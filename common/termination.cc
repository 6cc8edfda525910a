#include "common/termination.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "common/files.h"

namespace recon {
namespace {

constexpr int kSignalExitCodeBase = 128;

// A signal handler must not lock a mutex, so it wakes a thread that does the cleanup.
sem_t signal_semaphore;
std::atomic<int> received_signal;

void HandleTerminationSignal(int signal) {
  received_signal = signal;
  sem_post(&signal_semaphore);
}

}  // namespace

void ExitOnTerminationSignal(std::string_view message) {
  sem_init(&signal_semaphore, /*pshared=*/0, /*value=*/0);
  std::thread([message] {
    while (sem_wait(&signal_semaphore) != 0) continue;
    AtomicFile::AbortAll();
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
    _exit(kSignalExitCodeBase + received_signal);
  }).detach();
  std::signal(SIGINT, HandleTerminationSignal);
  std::signal(SIGTERM, HandleTerminationSignal);
  if (std::signal(SIGHUP, HandleTerminationSignal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace recon
