// Splits an image into overlapping tiles for the network, and provides the weights to blend them.
#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "common/rect.h"
#include "server/model/prior.h"

namespace recon::model {

// Depends only on the image size and the model. All tiles have the same size.
class Tiling {
 public:
  Tiling(PriorShape prior, int64_t height, int64_t width);

  // The image bounds, padded at the bottom and right to the model's size multiple.
  Rect padded() const { return {0, 0, rows_.size, columns_.size}; }
  int64_t count() const { return std::ssize(rows_.starts) * std::ssize(columns_.starts); }
  Rect tile(int64_t index) const;
  // Returns the [height, width] blend weights of tile `index`. Over all tiles, the weights sum to 1
  // at every pixel.
  at::Tensor Weights(int64_t index, at::Device device) const;

 private:
  struct Axis {
    Axis(PriorShape prior, int64_t length);
    at::Tensor Weights(int64_t index) const;

    int64_t size;
    int64_t side;
    std::vector<int64_t> starts;
  };

  Axis rows_, columns_;
};

}  // namespace recon::model
