// LPIPS v0.1 on VGG-16 (Zhang et al. 2018): a perceptual distance, 0 for equal images.
#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/model/state_dict.h"

namespace recon::image_metrics {

// Immutable and thread-safe. Runs on the CPU.
class Lpips {
 public:
  // Name prefix of the tensors that Make reads.
  static constexpr const char* kPrefix = "features.";
  // A larger image would occupy the calling thread for minutes.
  static constexpr int64_t kMaxPixels = 2048 * 2048;

  // `trunk` holds torchvision's VGG-16 weights. Images are processed in tiles of `tile` x `tile`
  // pixels, which bounds memory use and does not change the result. `tile` must be a multiple of
  // 16.
  static absl::StatusOr<Lpips> Make(const model::StateDict& trunk, int64_t tile = 512);

  // Images are [1 or 3, H, W] with values in [0, 1]. Returns nullopt if a side is under 16 pixels
  // or the area exceeds kMaxPixels.
  std::optional<double> operator()(const at::Tensor& image, const at::Tensor& reference) const;

 private:
  struct Layer {
    at::Tensor weight, bias;
  };

  std::vector<std::vector<Layer>> blocks_;
  int64_t tile_ = 0;
};

// Returns the published per-channel weights for the last layer of each block, concatenated in block
// order.
at::Tensor GetLpipsHeads();

}  // namespace recon::image_metrics
