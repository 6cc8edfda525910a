// Evaluates the prior on a whole image, a few tiles at a time, so that the caller can cancel or
// switch to another job between batches.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <span>

#include "server/model/prior.h"
#include "server/model/schedule.h"
#include "server/model/tiling.h"

namespace recon::model {

struct Denoised {
  at::Tensor x0;        // The posterior mean of the clean image, clamped to -1..1.
  at::Tensor variance;  // The model's variance output v in [-1, 1], if it has one.
};

struct DenoiseRequest {
  at::Tensor x;  // x_t, [3, H, W]
  NoiseLevel level;
  // If set, returns the cotangent of x0 for which Pullback() is computed.
  std::function<at::Tensor(const Denoised&)> cotangent;
  at::Tensor mask;  // [1, H, W], as in Prior::Query.
  DenoiseTask task;
};

// Tiles with equal keys can be batched into one network call, regardless of their image and noise
// level.
struct BatchKey {
  Rect size;
  bool backward = false;             // Whether a backward pass follows the forward pass.
  bool is_camera_denoising = false;  // That task may have its own network.

  bool operator==(const BatchKey&) const = default;
};

// The tiles that an evaluation can run next, none of which depends on another's result.
struct PendingTiles {
  BatchKey key;
  int64_t tile_count = 0;
};

// Call Run until done(). No activations are retained between calls: a single tile runs forward and
// backward in one call, and multiple tiles run forward once for x0 and again for the pullback. Not
// thread-safe.
class Evaluation {
 public:
  struct BatchSlice {
    Evaluation* evaluation;
    int64_t tile_count;  // At most GetPendingTiles().tile_count.
  };

  // `prior` must outlive the evaluation.
  Evaluation(const Prior& prior, DenoiseRequest request, int64_t window_phase);

  // Returns the cost of a complete evaluation, in pixels processed by the network.
  static double EstimateWork(PriorShape prior, const Rect& size, bool requires_pullback);
  static PendingTiles GetInitialPendingTiles(PriorShape prior, const Rect& size,
                                             const DenoiseTask& task, bool requires_pullback);

  // Runs one network call for `slices`, which must have the same BatchKey and prior. If it throws,
  // each evaluation remains valid and can be run again unless it is done.
  static void Run(std::span<const BatchSlice> slices);
  // Runs the remaining tiles without batching them with other evaluations.
  void Finish();

  PendingTiles GetPendingTiles() const;
  double work_done() const;
  bool done() const {
    return (request_.cotangent ? backward_count_ : forward_count_) == tiling_.count();
  }

  // The following three methods require done().
  const Denoised& Denoise();
  // Returns J^T cotangent, where J = d x0 / d x_t includes the clamp. Returns an undefined tensor
  // if the request has no `cotangent`.
  at::Tensor Pullback() const;
  // Returns a scalar that is non-finite if any network output is. The clamp could hide such values
  // in x0.
  at::Tensor checksum() const { return output_.sum(); }

 private:
  bool in_forward_pass() const { return forward_count_ < tiling_.count(); }
  // Adds each tile of `batch` to `sum` and increments `completed_count` for it.
  void AccumulateTiles(const at::Tensor& batch, bool weighted, at::Tensor& sum,
                       int64_t& completed_count) const;
  at::Tensor ComputeTileCotangent(int64_t tile);
  at::Tensor ComputeUnclampedX0() const;
  // Returns the linear map that gives the unclamped x0 from x_t and the network's output.
  at::Tensor CombineWithOutput(const at::Tensor& x, const at::Tensor& output) const;

  const Prior& prior_;  // The network for the request's task.
  DenoiseRequest request_;
  Tiling tiling_;
  at::Tensor condition_;
  int64_t window_phase_;
  int64_t forward_count_ = 0, backward_count_ = 0;  // Completed tile counts.
  at::Tensor output_, cotangent_, gradient_;        // At the padded size.
  Denoised denoised_;
};

}  // namespace recon::model
