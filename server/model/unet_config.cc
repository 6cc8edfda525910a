#include "server/model/unet_config.h"

namespace recon::model {

UNetConfig MakeDdpmCifarConfig() {
  return {.sample_size = 32,
          .stages = {{128}, {256, true, true}, {256}, {256}},
          .epsilon = 1e-6,
          .frequency_shift = 1,
          .pad_one_side = true};
}

UNetConfig MakeAdmFfhqConfig() {
  return {.family = UNetConfig::Family::kAdm,
          .sample_size = 256,
          .stages = {{128}, {128}, {256}, {256}, {512, true, true}, {512}},
          .blocks = 1,
          .head_channels = 64,
          .outputs = 6,
          .cosine_first = true};
}

UNetConfig MakeAdmImageNetConfig() {
  UNetConfig config = MakeAdmFfhqConfig();
  config.stages = {{256}, {256}, {512}, {512, true, true}, {1024, true, true}, {1024, true, true}};
  config.blocks = 2;
  return config;
}

}  // namespace recon::model
