// Assembles a Graph from named weights. Each model family has a builder that derives from this one.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/model/unet.h"

namespace recon::model {

using WeightLoader = absl::FunctionRef<at::Tensor(const std::string& name, at::IntArrayRef shape)>;

// Feature maps are identified by their index, as in Node.
class GraphBuilder {
 protected:
  // `load_weight` and `kernels` must outlive the builder.
  GraphBuilder(WeightLoader load_weight, const kernels::Kernels& kernels, int64_t input_channels)
      : load_weight_(load_weight), kernels_(kernels), channels_{input_channels} {}

  at::Tensor LoadWeight(const std::string& name, at::IntArrayRef shape) const {
    return load_weight_(name + ".weight", shape);
  }
  Linear LoadLayer(const std::string& name, at::IntArrayRef shape) const;
  int64_t CountChannels(const std::vector<int>& maps) const;

  // These return the node's output map.
  int AddConv(kernels::ConvSpec spec, const std::vector<int>& inputs,
              std::optional<int> residual = {});
  int AddNode(Node node, int64_t channels);

  // Assigns the next `size` values of the condition to the node that produces `map`.
  void AddCondition(int map, int64_t size);
  // Like AddCondition, for values that `projection` computes from the time embedding. All calls
  // must precede those of AddCondition.
  void AddTimeProjection(int map, const Linear& projection);

  // `first` and `second` are the layers of the time embedding.
  Graph Finish(Linear first, Linear second);

 private:
  WeightLoader load_weight_;
  const kernels::Kernels& kernels_;
  std::vector<Node> nodes_;
  std::vector<int64_t> channels_;  // Of each feature map.
  std::vector<at::Tensor> projection_weights_;
  std::vector<at::Tensor> projection_biases_;
  int64_t condition_size_ = 0;
};

}  // namespace recon::model
