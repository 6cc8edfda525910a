#include "server/model/graph_cache.h"

#include <algorithm>
#include <utility>

namespace recon::model {

struct GraphCache::Entry {
  std::vector<int64_t> sizes;
  bool with_pullback = false;
  int64_t run_count = 0;
  // Declared before the tensors, so that the tensors are destroyed before the recordings that own
  // their memory.
  std::function<void()> forward, backward;
  Inputs inputs;
  at::Tensor output, cotangent, gradient;
};

Prior::Prediction GraphCache::Run(const Network& network, const Inputs& inputs,
                                  bool with_pullback) {
  const std::shared_ptr<Entry> entry = AcquireEntry(inputs[0].sizes(), with_pullback);
  if (entry == nullptr) return network(inputs);
  if (entry->run_count++ == kRunsBeforeRecording) Record(network, inputs, *entry);
  if (!entry->forward) return network(inputs);

  for (size_t i = 0; i < inputs.size(); ++i) entry->inputs[i].copy_(inputs[i]);
  entry->forward();
  Prior::Prediction prediction{.output = entry->output.clone()};
  if (with_pullback) {
    // Capturing `entry` marks it as in use, so no other run overwrites the activations.
    prediction.pullback = [entry](const at::Tensor& cotangent) {
      entry->cotangent.copy_(cotangent);
      entry->backward();
      return entry->gradient.clone();
    };
  }
  return prediction;
}

std::shared_ptr<GraphCache::Entry> GraphCache::AcquireEntry(at::IntArrayRef sizes,
                                                            bool with_pullback) {
  const absl::MutexLock lock(mutex_);
  const auto match = std::ranges::find_if(entries_, [&](const auto& entry) {
    return entry->sizes == sizes && entry->with_pullback == with_pullback;
  });
  if (match == entries_.end()) {
    entries_.push_front(std::make_shared<Entry>(Entry{sizes.vec(), with_pullback}));
    if (entries_.size() > kMaxShapes) entries_.pop_back();
  } else {
    entries_.splice(entries_.begin(), entries_, match);
  }
  return entries_.front().use_count() == 1 ? entries_.front() : nullptr;
}

void GraphCache::Record(const Network& network, const Inputs& inputs, Entry& entry) const {
  for (const at::Tensor& input : inputs) entry.inputs.push_back(input.clone());
  Prior::Prediction prediction;
  std::function<void()> forward = kernels_.Record([&] { prediction = network(entry.inputs); });
  if (forward && entry.with_pullback) {
    entry.cotangent = at::zeros_like(inputs[0]);
    entry.backward =
        kernels_.Record([&] { entry.gradient = prediction.pullback(entry.cotangent); });
  }
  entry.output = prediction.output;
  entry.forward = std::move(forward);
}

}  // namespace recon::model
