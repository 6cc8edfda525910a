// Owns the only thread that calls the network.
#pragma once

#include <memory>
#include <thread>

#include "server/model/prior.h"
#include "server/scheduling/scheduler.h"

namespace recon::serving {

class Worker {
 public:
  // Returns after `prior` has been warmed up on the worker thread, which packs its weights and
  // gives an initial measurement of its speed. `prior` and `monitor` must outlive the worker.
  static absl::StatusOr<std::unique_ptr<Worker>> Start(const model::Prior& prior,
                                                       scheduling::Monitor& monitor,
                                                       scheduling::Scheduler::Options options = {});

  // Ends the remaining jobs with UNAVAILABLE.
  ~Worker();

  scheduling::Scheduler& scheduler() { return *scheduler_; }

 private:
  Worker() = default;

  std::unique_ptr<scheduling::Device> device_;
  std::unique_ptr<scheduling::Scheduler> scheduler_;
  std::jthread thread_;
};

}  // namespace recon::serving
