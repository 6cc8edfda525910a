#include "server/model/graph_builder.h"

#include <utility>

namespace recon::model {

Linear GraphBuilder::LoadLayer(const std::string& name, at::IntArrayRef shape) const {
  return {LoadWeight(name, shape), load_weight_(name + ".bias", shape[0])};
}

int64_t GraphBuilder::CountChannels(const std::vector<int>& maps) const {
  int64_t sum = 0;
  for (const int map : maps) sum += channels_[map];
  return sum;
}

int GraphBuilder::AddConv(kernels::ConvSpec spec, const std::vector<int>& inputs,
                          std::optional<int> residual) {
  const int64_t channels = spec.weight.defined() ? spec.weight.size(0) : CountChannels(inputs);
  return AddNode({kernels_.MakeConv(std::move(spec)), inputs, residual}, channels);
}

int GraphBuilder::AddNode(Node node, int64_t channels) {
  nodes_.push_back(std::move(node));
  channels_.push_back(channels);
  return static_cast<int>(nodes_.size());
}

void GraphBuilder::AddCondition(int map, int64_t size) {
  nodes_[map - 1].time_begin = std::exchange(condition_size_, condition_size_ + size);
  nodes_[map - 1].time_size = size;
}

void GraphBuilder::AddTimeProjection(int map, const Linear& projection) {
  AddCondition(map, projection.bias.numel());
  projection_weights_.push_back(projection.weight);
  projection_biases_.push_back(projection.bias);
}

Graph GraphBuilder::Finish(Linear first, Linear second) {
  return {std::move(nodes_),
          {std::move(first), std::move(second),
           Linear{at::cat(projection_weights_), at::cat(projection_biases_)}}};
}

}  // namespace recon::model
