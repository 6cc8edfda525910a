// The hyperparameters that differ between the supported U-Nets.
#pragma once

#include <cstdint>
#include <vector>

namespace recon::model {

struct UNetConfig {
  enum class Family : std::uint8_t {
    // diffusers' UNet2DModel. The time embedding is added before a block's second norm;
    // convolutions resample.
    kDdpm,
    // guided-diffusion. The time embedding scales and shifts after that norm; residual blocks
    // resample.
    kAdm,
    // models/training/network.py. It works on 2x2 patches, and has no normalization or attention.
    // Only `stages` and `camera_denoiser_stages` configure it.
    kCompact,
  };
  struct Stage {
    int64_t channels = 0;
    bool attends_down = false;
    bool attends_up = false;
    int64_t block_count = 0;  // For kCompact: on each side, or in total for the last stage.
  };

  Family family = Family::kDdpm;
  int64_t sample_size = 0;    // Side length of the training images.
  std::vector<Stage> stages;  // Full resolution first; each stage halves the resolution.
  int64_t blocks = 2;         // Residual blocks per encoder stage; the decoder has one more.
  int64_t head_channels = 0;  // 0 selects a single head.
  int64_t outputs = 3;        // Output channels: 3 for noise, 6 for noise and variance.
  int64_t groups = 32;
  double epsilon = 1e-5;
  bool cosine_first = false;  // Order of cos and sin in the time embedding.
  double frequency_shift = 0;
  bool pad_one_side = false;  // Applies to DDPM's strided convolutions.

  // For kCompact: the stages of a second network, which removes camera noise. May be empty.
  std::vector<Stage> camera_denoiser_stages;

  // Image sides must be a multiple of this.
  int64_t size_multiple() const { return patch_side() << (stages.size() - 1); }
  int64_t patch_side() const { return family == Family::kCompact ? 2 : 1; }
};

// The published configurations. They can also be built with other weights.
UNetConfig MakeDdpmCifarConfig();
UNetConfig MakeAdmFfhqConfig();
UNetConfig MakeAdmImageNetConfig();

}  // namespace recon::model
