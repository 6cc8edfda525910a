#include <algorithm>
#include <future>
#include <iostream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "server/kernels/cuda/cuda_kernels.h"
#include "server/serving/job.h"
#include "server/serving/worker.h"
#include "tests/gpu/gpu.h"
#include "tests/support/priors.h"

namespace recon {
namespace {

template <class Body>
double MeasureSeconds(const Body& body) {
  const absl::Time start = absl::Now();
  body();
  return absl::ToDoubleSeconds(absl::Now() - start);
}

// Runs jobs as the service does, from planning to the output image on the host, without encoding or
// decoding.
class JobTimer {
 public:
  explicit JobTimer(const model::Prior& prior) : prior_(prior) {
    const double seconds =
        MeasureSeconds([&] { worker_ = GetValueOrThrow(serving::Worker::Start(prior, monitor_)); });
    std::cout << absl::StrFormat("%-52s %9.3f s\n", "warm-up", seconds);
  }

  at::Tensor Run(const pipeline::JobRequest& request, int64_t preview_every = 0) {
    const auto promise = std::make_shared<std::promise<absl::StatusOr<serving::Outcome>>>();
    auto outcome = promise->get_future();
    std::vector<tensor::DeferredHostCopy> previews;
    scheduling::Scheduler& scheduler = worker_->scheduler();
    scheduler.Release(GetValueOrThrow(scheduler.Admit(serving::MakeTask(
        {.execution = PrepareExecution(PlanOrThrow(request, prior_), prior_),
         .preview_every = preview_every,
         .on_progress =
             [&](const serving::JobProgress& progress) {
               if (progress.preview.defined()) previews.push_back(progress.preview);
             },
         .on_done =
             [promise](auto job_outcome) { promise->set_value(std::move(job_outcome)); }}))));
    const at::Tensor image = GetValueOrThrow(outcome.get()).image.Get();
    for (const tensor::DeferredHostCopy& preview : previews) preview.Get();
    return image;
  }

  // The first run at each image size also creates the FFT plans, so it is reported separately.
  void Time(const std::string& description, const pipeline::JobRequest& request, int runs) {
    std::vector<double> seconds(runs + 1);
    for (double& elapsed : seconds) elapsed = MeasureSeconds([&] { Run(request); });
    std::sort(seconds.begin() + 1, seconds.end());
    std::cout << absl::StrFormat("%-52s %9.4f s  (the first %.4f s)\n", description,
                                 seconds[(runs + 1) / 2], seconds[0]);
  }

  void TimeUnderLoad(const std::string& description, const pipeline::JobRequest& request,
                     int jobs_per_client) {
    constexpr int kClients = 4;
    const at::Tensor expected = Run(request);
    std::atomic<int> identical_count = 0;
    const double seconds = MeasureSeconds([&] {
      std::array<std::jthread, kClients> clients;
      for (std::jthread& client : clients) {
        client = std::jthread([&] {
          for (int i = 0; i < jobs_per_client; ++i) {
            identical_count += Run(request, 2).equal(expected) ? 1 : 0;
          }
        });
      }
    });
    std::cout << absl::StrFormat("%-52s %9.1f a second (%d of %d bit for bit as alone)\n",
                                 description, kClients * jobs_per_client / seconds,
                                 identical_count.load(), kClients * jobs_per_client);
  }

 private:
  const model::Prior& prior_;
  scheduling::Monitor monitor_;
  std::unique_ptr<serving::Worker> worker_;
};

}  // namespace

void TimeEvaluations() {
  const bool gpu = kernels::HasCudaKernels();
  std::map<std::pair<std::string, std::string>, std::unique_ptr<model::UNet>> networks;
  std::string kernels, name, mode;
  for (int64_t batch = 0; std::cin >> kernels >> name >> batch >> mode;) {
    auto& unet = networks[{kernels, name}];
    if (unet == nullptr) unet = MakeNetworkByName(name, MakeKernelsByName(kernels));
    const int64_t side = gpu ? 256 : 32, runs = gpu ? CeilDiv(32, batch) : 1;
    model::Prior::Query query{.x = at::randn({batch, 3, side, side}, unet->device()),
                              .window_phases = std::vector<int64_t>(batch),
                              .keep_activations = mode == "gradient"};
    const double seconds = MeasureSeconds([&] {
      at::Tensor result;
      for (int64_t i = 0; i < runs; ++i) {
        query.condition = unet->ComputeCondition(100, {}).expand({batch, -1});
        const model::Prior::Prediction prediction = unet->Predict(query);
        result = query.keep_activations ? prediction.pullback(query.x) : prediction.output;
      }
      result.flatten()[0].item();
    });
    std::cout << seconds / static_cast<double>(runs) << '\n';
  }
}

void TimeJobs(const model::UNet& photo, const model::UNet& ffhq) {
  const bool gpu = kernels::HasCudaKernels();
  const int64_t side = gpu ? 256 : 24;
  const auto format_label = [](const std::string& description, int64_t width, int64_t height) {
    return absl::StrFormat("%s, %dx%d", description, width, height);
  };
  JobTimer jobs(photo);
  const auto time = [&](const char* degradation, int64_t width, int64_t height, int runs) {
    jobs.Time(format_label(absl::StrCat("default for ", degradation), width, height),
              MakeDegradedRequest(degradation, height, width, photo), gpu ? runs : 1);
  };
  for (const char* degradation : {"blur", "pixels", "box", "downscale"}) {
    time(degradation, side, side, 9);
  }
  jobs.TimeUnderLoad(format_label("default for blur, four clients", side, side),
                     MakeDegradedRequest("blur", side, side, photo), gpu ? 25 : 1);
  if (gpu) {
    time("blur", 32, 32, 9);
    time("blur", 640, 480, 5);
    time("blur", 4000, 3000, 1);
    time("downscale", 4000, 3000, 1);
  }

  const int64_t sample_side = ffhq.shape().sample_size;
  pipeline::JobRequest dps = MakeDegradedRequest("blur", sample_side, sample_side, ffhq);
  const int64_t step_count = gpu ? 1000 : 2;
  dps.solver = {.method = solvers::DpsOptions{}, .steps = step_count};
  JobTimer(ffhq).Time(
      format_label(absl::StrCat("ffhq, DPS in ", step_count, " steps"), sample_side, sample_side),
      dps, 0);
}

}  // namespace recon
