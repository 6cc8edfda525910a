#include "server/model/evaluation.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "server/tensor/image_ops.h"

namespace recon::model {
namespace {

// A backward pass costs about as much as a forward pass. With several tiles, it also repeats the
// forward pass.
double ComputeWork(const Tiling& tiling, int64_t forward, int64_t backward) {
  return static_cast<double>(tiling.tile(0).area() *
                             (forward + backward * (tiling.count() == 1 ? 1 : 2)));
}

PendingTiles GetPendingForwardTiles(const Tiling& tiling, int64_t completed_count,
                                    const DenoiseTask& task, bool requires_pullback) {
  return {{tiling.tile(0), requires_pullback && tiling.count() == 1, task.is_camera_denoising()},
          tiling.count() - completed_count};
}

}  // namespace

Evaluation::Evaluation(const Prior& prior, DenoiseRequest request, int64_t window_phase)
    : prior_(prior.SelectNetwork(request.task)),
      request_(std::move(request)),
      tiling_(prior.shape(), request_.x.size(1), request_.x.size(2)),
      condition_(prior_.ComputeCondition(request_.level.t, request_.task)),
      window_phase_(window_phase) {}

double Evaluation::EstimateWork(PriorShape prior, const Rect& size, bool requires_pullback) {
  const Tiling tiling(prior, size.height, size.width);
  return ComputeWork(tiling, tiling.count(), requires_pullback ? tiling.count() : 0);
}

PendingTiles Evaluation::GetInitialPendingTiles(PriorShape prior, const Rect& size,
                                                const DenoiseTask& task, bool requires_pullback) {
  return GetPendingForwardTiles(Tiling(prior, size.height, size.width), 0, task, requires_pullback);
}

PendingTiles Evaluation::GetPendingTiles() const {
  if (in_forward_pass()) {
    return GetPendingForwardTiles(tiling_, forward_count_, request_.task,
                                  request_.cotangent != nullptr);
  }
  return {{tiling_.tile(0), true, request_.task.is_camera_denoising()},
          tiling_.count() - backward_count_};
}

double Evaluation::work_done() const {
  return ComputeWork(tiling_, forward_count_, backward_count_);
}

void Evaluation::Run(std::span<const BatchSlice> slices) {
  const Evaluation& first = *slices.front().evaluation;
  const bool backward = first.GetPendingTiles().key.backward;
  const bool has_mask = std::ranges::any_of(
      slices, [](const BatchSlice& slice) { return slice.evaluation->request_.mask.defined(); });
  std::vector<at::Tensor> tiles, masks, conditions, cotangents;
  std::vector<int64_t> phases, counts;
  for (const auto& [evaluation, count] : slices) {
    const int64_t next =
        evaluation->in_forward_pass() ? evaluation->forward_count_ : evaluation->backward_count_;
    for (int64_t i = next; i < next + count; ++i) {
      const DenoiseRequest& request = evaluation->request_;
      const Rect tile = evaluation->tiling_.tile(i);
      tiles.push_back(tensor::CropWithReflection(request.x, tile));
      if (has_mask) {
        masks.push_back(request.mask.defined() ? tensor::CropWithReflection(request.mask, tile)
                                               : request.x.new_zeros({1, tile.height, tile.width}));
      }
      conditions.push_back(evaluation->condition_);
      phases.push_back(evaluation->window_phase_);
    }
    counts.push_back(count);
  }
  const Prior::Prediction prediction =
      first.prior_.Predict({at::stack(tiles), at::cat(conditions), std::move(phases), backward,
                            has_mask ? at::stack(masks) : at::Tensor()});

  const std::vector<at::Tensor> outputs = prediction.output.split_with_sizes(counts);
  for (size_t i = 0; i < slices.size(); ++i) {
    Evaluation& evaluation = *slices[i].evaluation;
    if (evaluation.in_forward_pass())
      evaluation.AccumulateTiles(outputs[i], /*weighted=*/true, evaluation.output_,
                                 evaluation.forward_count_);
    for (int64_t j = 0; backward && j < counts[i]; ++j) {
      cotangents.push_back(evaluation.ComputeTileCotangent(evaluation.backward_count_ + j));
    }
  }
  if (!backward) return;
  const auto gradients = prediction.pullback(at::stack(cotangents)).split_with_sizes(counts);
  for (size_t i = 0; i < slices.size(); ++i) {
    Evaluation& evaluation = *slices[i].evaluation;
    evaluation.AccumulateTiles(gradients[i], /*weighted=*/false, evaluation.gradient_,
                               evaluation.backward_count_);
  }
}

void Evaluation::Finish() {
  while (!done()) {
    const auto [key, tile_count] = GetPendingTiles();
    const int64_t max_batch_tiles = prior_.batch_pixels() / key.size.area();
    Run(std::array{BatchSlice{this, std::clamp<int64_t>(max_batch_tiles, 1, tile_count)}});
  }
}

void Evaluation::AccumulateTiles(const at::Tensor& batch, bool weighted, at::Tensor& sum,
                                 int64_t& completed_count) const {
  if (completed_count == 0)
    sum = batch.new_zeros({batch.size(1), tiling_.padded().height, tiling_.padded().width});
  for (const at::Tensor& tile : batch.unbind()) {
    const at::Tensor target = tensor::Crop(sum, tiling_.tile(completed_count));
    if (weighted && tiling_.count() > 1) {
      target.addcmul_(tile, tiling_.Weights(completed_count, tile.device()));
    } else {
      target.add_(tile);
    }
    ++completed_count;
  }
}

at::Tensor Evaluation::ComputeTileCotangent(int64_t tile) {
  if (!cotangent_.defined()) {
    const at::Tensor padded = output_.new_zeros({3, output_.size(1), output_.size(2)});
    tensor::Crop(padded, tensor::GetBounds(request_.x))
        .copy_(request_.cotangent(Denoise()) * (ComputeUnclampedX0().abs() <= 1));
    cotangent_ = padded;
  }
  const at::Tensor values = tensor::Crop(cotangent_, tiling_.tile(tile));
  return tiling_.count() == 1 ? values : values * tiling_.Weights(tile, values.device());
}

at::Tensor Evaluation::CombineWithOutput(const at::Tensor& x, const at::Tensor& output) const {
  const double signal = request_.level.signal();
  const double noise = request_.level.noise();
  return prior_.shape().is_compact ? at::sub(x, output, noise / signal).mul_(signal)
                                   : at::sub(x, output, noise).div_(signal);
}

at::Tensor Evaluation::ComputeUnclampedX0() const {
  return CombineWithOutput(request_.x,
                           tensor::Crop(output_, tensor::GetBounds(request_.x)).narrow(0, 0, 3));
}

const Denoised& Evaluation::Denoise() {
  if (denoised_.x0.defined()) return denoised_;
  denoised_.x0 = ComputeUnclampedX0().clamp_(-1, 1);
  if (output_.size(0) == 6)
    denoised_.variance = tensor::Crop(output_, tensor::GetBounds(request_.x)).narrow(0, 3, 3);
  return denoised_;
}

at::Tensor Evaluation::Pullback() const {
  if (!request_.cotangent) return {};
  const Rect image_bounds = tensor::GetBounds(request_.x);
  const at::Tensor through_network =
      tensor::CropWithReflectionAdjoint(gradient_, tiling_.padded(), image_bounds);
  return CombineWithOutput(tensor::Crop(cotangent_, image_bounds), through_network);
}

}  // namespace recon::model
