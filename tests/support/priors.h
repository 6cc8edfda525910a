// Fake priors that replace the network in tests.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "server/model/prior.h"
#include "server/model/schedule.h"
#include "server/model/unet_config.h"
#include "server/pipeline/execution.h"
#include "tests/support/value_or_throw.h"

namespace recon {

// A Gaussian prior with a closed-form denoiser. All values of an image share a common component,
// which correlates them as a real prior does: the covariance is variance * I + shared * (the matrix
// whose entries are all 1 / n).
class GaussianPrior : public model::Prior {
 public:
  struct Options {
    double mean = 0.1;
    double variance = 0.04;
    double shared = 0;
    int64_t sample_size = 8;
    std::optional<double> variance_output;  // If set, the output has six channels.
  };

  GaussianPrior() = default;
  explicit GaussianPrior(Options options) : options_(options) {}

  model::PriorShape shape() const override { return {options_.sample_size, 8}; }
  at::Device device() const override { return at::kCPU; }
  at::Tensor ComputeCondition(double t, const model::DenoiseTask& /*task*/) const override {
    return at::full({1, 1}, t, at::kDouble);
  }

  // eps = sqrt(1 - ab) (ab C + (1 - ab) I)^-1 (x - sqrt(ab) mean), whose matrix is symmetric.
  Prediction Predict(const Query& query) const override {
    std::vector<model::NoiseLevel> levels;
    for (const at::Tensor& t : query.condition.unbind()) {
      levels.push_back(model::NoiseLevel::AtTime(t.item<double>()));
    }
    const auto apply_linear_map = [levels, options = options_](const at::Tensor& batch,
                                                               double mean) {
      std::vector<at::Tensor> outputs;
      for (const model::NoiseLevel& level : levels) {
        const at::Tensor v = batch[std::ssize(outputs)] - level.signal() * mean;
        const double ab = level.alpha_bar, pixel_variance = ab * options.variance + 1 - ab;
        outputs.push_back(level.noise() * ((v - v.mean()) / pixel_variance +
                                           v.mean() / (pixel_variance + ab * options.shared)));
      }
      return at::stack(outputs);
    };
    Prediction prediction{.output = apply_linear_map(query.x, options_.mean)};
    if (options_.variance_output) {
      prediction.output =
          at::cat({prediction.output, at::full_like(query.x, *options_.variance_output)}, 1);
    }
    if (query.keep_activations)
      prediction.pullback = [apply_linear_map](const at::Tensor& c) {
        return apply_linear_map(c, 0);
      };
    return prediction;
  }

 private:
  Options options_;
};

// Blocks each Predict call until the test allows it, so that the test controls the order of events.
class GatedPrior final : public GaussianPrior {
 public:
  Prediction Predict(const Query& query) const override {
    std::unique_lock lock(mutex_);
    ++call_count_;
    changed_.notify_all();
    changed_.wait(lock, [this] { return call_count_ <= allowed_call_count_; });
    TORCH_CHECK(!should_fail_, "injected device failure");
    return GaussianPrior::Predict(query);
  }
  at::Tensor ComputeCondition(double t, const model::DenoiseTask& task) const override {
    TORCH_CHECK(!should_fail_, "injected device failure");
    return GaussianPrior::ComputeCondition(t, task);
  }

  // Blocks subsequent calls and resets the call count.
  void Close() {
    const std::lock_guard lock(mutex_);
    call_count_ = allowed_call_count_ = 0;
  }
  void Allow(int64_t call_count) {
    const std::lock_guard lock(mutex_);
    allowed_call_count_ = call_count;
    changed_.notify_all();
  }
  void Open() { Allow(INT64_MAX); }
  void InjectFailure() { should_fail_ = true; }

  void WaitForCallCount(int64_t call_count) const {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return call_count_ >= call_count; });
  }
  int64_t call_count() const {
    const std::lock_guard lock(mutex_);
    return call_count_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable int64_t call_count_ = 0;
  int64_t allowed_call_count_ = INT64_MAX;
  std::atomic<bool> should_fail_ = false;
};

// Returns the real architecture of `family` with fewer channels and layers.
inline model::UNetConfig SmallConfig(model::UNetConfig::Family family) {
  if (family == model::UNetConfig::Family::kCompact) {
    return {.family = family,
            .stages = {{.channels = 24, .block_count = 2}, {.channels = 32, .block_count = 1}}};
  }
  const bool adm = family == model::UNetConfig::Family::kAdm;
  model::UNetConfig config = adm ? model::MakeAdmFfhqConfig() : model::MakeDdpmCifarConfig();
  config.sample_size = 16;
  config.stages = {{16}, {32, true, true}, {48}};
  config.blocks = 1;
  config.groups = 4;
  config.head_channels = adm ? 16 : 0;
  return config;
}

inline pipeline::Plan PlanOrThrow(const pipeline::JobRequest& request, const model::Prior& prior) {
  return GetValueOrThrow(pipeline::PlanJob(request, prior.shape()));
}

// Returns an execution whose initial estimates are prepared.
inline std::shared_ptr<pipeline::Execution> PrepareExecution(pipeline::Plan plan,
                                                             const model::Prior& prior) {
  auto execution = std::make_shared<pipeline::Execution>(prior, std::move(plan));
  execution->PrepareInitialEstimates();
  return execution;
}

inline at::Tensor RunPlan(pipeline::Plan plan, const model::Prior& prior) {
  const auto execution = PrepareExecution(std::move(plan), prior);
  GetValueOrThrow(execution->Finish());
  return execution->RenderImage();
}

}  // namespace recon
