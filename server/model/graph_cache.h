// Records a network's operations for recurring input shapes, and replays them in later runs.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/kernels/kernels.h"
#include "server/model/prior.h"

namespace recon::model {

// Thread-safe.
class GraphCache {
 public:
  // Recording costs about as much time as replaying saves over this many runs.
  static constexpr int kRunsBeforeRecording = 8;
  // Each recording owns memory, so the least recently used shape is evicted above this count.
  static constexpr size_t kMaxShapes = 12;

  using Inputs = std::vector<at::Tensor>;
  // The pullback's result has the shape of the first input.
  using Network = std::function<Prior::Prediction(const Inputs&)>;

  // `kernels` must outlive the cache.
  explicit GraphCache(const kernels::Kernels& kernels) : kernels_(kernels) {}

  // Equivalent to network(inputs). The operations that `network` runs must depend only on the shape
  // of the first input and on `with_pullback`.
  Prior::Prediction Run(const Network& network, const Inputs& inputs, bool with_pullback);

 private:
  struct Entry;

  // Finds or creates the entry for `sizes` and `with_pullback`. Returns null if it is in use.
  std::shared_ptr<Entry> AcquireEntry(at::IntArrayRef sizes, bool with_pullback);
  void Record(const Network& network, const Inputs& inputs, Entry& entry) const;

  const kernels::Kernels& kernels_;
  absl::Mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_ ABSL_GUARDED_BY(mutex_);  // Most recently used first.
};

}  // namespace recon::model
