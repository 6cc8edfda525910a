// A solver is state plus one step. It never loops, calls the network or solves a linear system, so
// its owner can pause any of those. The owner runs:
//
//   Start(initial_estimate);
//   for each step:
//     solve RequestSolveBefore(step), if there is one;
//     denoised = Denoise(PrepareDenoiserInput(step));
//     if RequiresPullback(): pullback = J^T Cotangent(denoised);
//     UpdateState(step, denoised, pullback);
//     solve RequestSolveAfter(step), if there is one;
//   Estimate();
//
// Images are on -1..1. Not thread-safe.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "server/model/evaluation.h"
#include "server/operators/operator.h"
#include "server/solvers/noise.h"
#include "server/solvers/options.h"

namespace recon::solvers {

// Camera noise has its power at the low frequencies, like the image, and is stronger at edges than
// in the flat areas where its level is measured.
inline constexpr double kCameraNoiseGain = 2;

struct Problem {
  std::shared_ptr<const operators::Operator> op;
  at::Tensor y;  // Zero at a mask's missing pixels.
  // The standard deviation of the noise in y. For camera noise, it is that of equally harmful white
  // noise: kCameraNoiseGain times the level.
  double sigma = 0;
  model::PriorShape prior;
  // Whether x has the prior's training size. At other sizes, sampling must start at moderate noise.
  bool native = false;
  NoiseGenerator noise{0};
  model::DenoiseTask task;  // ADMM passes it to the prior. The other solvers ignore it.
};

// A request for the solution of `problem`, which is passed to `on_solved`. The solver's owner sets
// `problem.y` and `problem.loop_runner`.
struct ProximalRequest {
  operators::ProximalProblem problem;
  std::move_only_function<void(at::Tensor)> on_solved;
};

class Solver {
 public:
  explicit Solver(Problem problem) : problem_(std::move(problem)) {}
  virtual ~Solver() = default;

  const Problem& problem() const { return problem_; }
  // Only before the first step. `y` has the shape of the measurement that it replaces.
  void ReplaceMeasurement(at::Tensor y) { problem_.y = std::move(y); }

  virtual int64_t steps() const = 0;
  virtual bool RequiresPullback() const { return false; }

  virtual void Start(const at::Tensor& initial_estimate) = 0;

  struct Input {
    at::Tensor x;  // x_t
    model::NoiseLevel level;
    model::DenoiseTask task;
    at::Tensor mask;  // As in model::DenoiseRequest.
  };
  virtual std::optional<ProximalRequest> RequestSolveBefore(int64_t /*step*/) { return {}; }
  virtual Input PrepareDenoiserInput(int64_t step) = 0;
  virtual at::Tensor Cotangent(const model::Denoised& /*denoised*/) const { return {}; }
  virtual void UpdateState(int64_t step, const model::Denoised& denoised,
                           const at::Tensor& pullback) = 0;
  virtual std::optional<ProximalRequest> RequestSolveAfter(int64_t /*step*/) { return {}; }

  // The tensors that one step passes to the next, each in the shape of x. The solver replaces them,
  // and never modifies them in place. To resume a job, assign them instead of calling Start.
  virtual std::vector<at::Tensor*> GetStateTensors() = 0;

  // The current estimate of x. It is valid after a complete step.
  virtual at::Tensor Estimate() const = 0;

 private:
  Problem problem_;
};

// Each is defined in the file of its solver. An invalid option sets `resolver.status()`.
std::unique_ptr<Solver> MakeSolver(const Problem& problem, AdmmOptions& options,
                                   OptionResolver& resolver);
std::unique_ptr<Solver> MakeSolver(const Problem& problem, DiffpirOptions& options,
                                   OptionResolver& resolver);
std::unique_ptr<Solver> MakeSolver(const Problem& problem, DpsOptions& options,
                                   OptionResolver& resolver);
std::unique_ptr<Solver> MakeSolver(const Problem& problem, GuidedFillOptions& options,
                                   OptionResolver& resolver);
std::unique_ptr<Solver> MakeSolver(const Problem& problem, ScoreAldOptions& options,
                                   OptionResolver& resolver);
std::unique_ptr<Solver> MakeSolver(const Problem& problem, SdeditOptions& options,
                                   OptionResolver& resolver);

}  // namespace recon::solvers
