// The engine's interface to a diffusion model: predicts the noise or the velocity in a batch of
// tiles.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <optional>
#include <vector>

#include "server/kernels/device_loop.h"

namespace recon::model {

struct PriorShape {
  int64_t sample_size = 0;    // Side length of the training images, or 0 if there is no such size.
  int64_t size_multiple = 1;  // Tile sides must be a multiple of this.
  // The maximum bounds the network's memory and the cancellation latency. By default, a 256x256
  // image plus the margin of a 33x33 blur fits in one tile.
  int64_t max_tile_side = 288;
  // Whether it is a compact U-Net, which reads a DenoiseTask and a mask, and predicts the velocity
  // sqrt(ab) eps - sqrt(1 - ab) x0 instead of the noise eps.
  bool is_compact = false;

  // The side length of an unconditional sample.
  int64_t sample_side() const { return sample_size > 0 ? sample_size : 128; }
  // A model trained on small images learns edges and textures, which apply at any image size. A
  // model trained on large images learns position-dependent structure.
  bool any_size() const { return sample_size <= 64; }
  bool IsNative(int64_t height, int64_t width) const {
    return height == sample_size && width == sample_size;
  }
};

// Describes the error in a compact U-Net's input (models/training/tasks.py). The default is white
// noise, which is all that other models support.
struct DenoiseTask {
  // If one of these is set, the input is an iterate of ADMM for that operator.
  bool is_blur = false;
  bool is_mask = false;
  std::optional<double> downscale_factor;

  bool is_camera_noise = false;
  double measurement_sigma = 0;  // Of an operator's measurement, on -1..1.
  double aliasing = 0;  // Of a downscaled measurement with camera noise, from EstimateAliasing.

  bool has_operator() const { return is_blur || is_mask || downscale_factor; }
  bool is_camera_denoising() const { return is_camera_noise && !has_operator(); }
};

// Immutable after construction. Images are fp32 [N, C, H, W] on device().
class Prior {
 public:
  struct Query {
    at::Tensor x;          // x_t
    at::Tensor condition;  // ComputeCondition of each tile, concatenated.
    // One per tile. Shifts the attention windows, so that their boundaries differ between
    // successive steps.
    std::vector<int64_t> window_phases;
    bool keep_activations = false;
    // [N, 1, H, W]: 1 at the measured pixels of a DenoiseTask with `is_mask`. Undefined means 0.
    at::Tensor mask;
  };
  struct Prediction {
    at::Tensor output;  // Noise or velocity, then 3 variance channels if the model has them.
    // Set if keep_activations is true. Maps the gradient of the first 3 channels to the gradient of
    // x. Call it at most once.
    std::function<at::Tensor(const at::Tensor&)> pullback;
  };

  virtual ~Prior() = default;

  virtual PriorShape shape() const = 0;
  virtual at::Device device() const = 0;
  // Maximum total pixel count of the tiles batched into one call.
  virtual int64_t batch_pixels() const { return 0; }
  // Runs loops on device(). Null if the host must run them.
  virtual const kernels::DeviceLoopRunner* loop_runner() const { return nullptr; }

  // Returns the network that evaluates `task`. It has this prior's shape, device and lifetime.
  virtual const Prior& SelectNetwork(const DenoiseTask& /*task*/) const { return *this; }
  // Computes the values that all tiles of a step share. The shape is [1, D], where D depends on the
  // model.
  virtual at::Tensor ComputeCondition(double t, const DenoiseTask& task) const = 0;
  virtual Prediction Predict(const Query& query) const = 0;
};

}  // namespace recon::model
