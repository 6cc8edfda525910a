#include "server/serving/worker.h"

#include <future>
#include <utility>

#include "common/status.h"
#include "server/serving/job.h"
#include "server/serving/warm_up.h"
#include "server/tensor/catch_as_status.h"

namespace recon::serving {

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(const model::Prior& prior,
                                                      scheduling::Monitor& monitor,
                                                      scheduling::Scheduler::Options options) {
  std::unique_ptr<Worker> worker(new Worker);
  std::promise<absl::Status> promise;
  std::future<absl::Status> warm_up_status = promise.get_future();
  worker->thread_ = std::jthread([&, self = worker.get(), promise = std::move(promise)]() mutable {
    const absl::StatusOr<double> seconds_per_work =
        tensor::CatchAsStatus([&] { return WarmUpPrior(prior); });
    if (!seconds_per_work.ok()) return promise.set_value(seconds_per_work.status());
    self->device_ = MakeDevice(prior);
    self->scheduler_ = std::make_unique<scheduling::Scheduler>(
        *self->device_, scheduling::RuntimeEstimator(*seconds_per_work), monitor,
        std::move(options));
    promise.set_value(absl::OkStatus());
    self->scheduler_->Run();
  });
  RETURN_IF_ERROR(warm_up_status.get());
  return worker;
}

Worker::~Worker() {
  if (scheduler_ != nullptr) scheduler_->Drain(absl::ZeroDuration());
}

}  // namespace recon::serving
