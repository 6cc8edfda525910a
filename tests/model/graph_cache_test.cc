#include "server/model/graph_cache.h"

#include "tests/support/altered_kernels.h"
#include "tests/support/testing.h"

namespace recon::model {
namespace {

using Launches = std::vector<std::function<void()>>;

// Fakes device graph recording: each replay writes its results to the same tensors.
class GraphCacheTest : public testing::Test, public AlteredKernels {
 protected:
  std::function<void()> Record(const std::function<void()>& work) const override {
    ++recordings_;
    queued_.emplace();
    work();
    return [this, launches = std::exchange(queued_, std::nullopt).value_or(Launches())] {
      ++replays_;
      for (const auto& launch : launches) launch();
    };
  }

  at::Tensor Multiply(const at::Tensor& a, const at::Tensor& b) const {
    const at::Tensor out = at::full_like(a, NAN);
    const auto launch = [=] { out.copy_(a * b); };
    queued_ ? queued_->push_back(launch) : launch();
    return out;
  }

  // x^2, whose gradient depends on an activation.
  Prior::Prediction Square(const at::Tensor& x) {
    const auto network = [this](const GraphCache::Inputs& in) {
      const at::Tensor slope = Multiply(in[0], at::full({}, 2.0));
      return Prior::Prediction{Multiply(in[0], in[0]),
                               [this, slope](const at::Tensor& c) { return Multiply(c, slope); }};
    };
    return cache_.Run(network, {x}, true);
  }

  void RunUntilRecorded(int64_t size) {
    for (int i = 0; i <= GraphCache::kRunsBeforeRecording; ++i) Square(at::randn({size}));
  }

  GraphCache cache_{*this};
  mutable std::optional<Launches> queued_;
  mutable int recordings_ = 0, replays_ = 0;
};

TEST_F(GraphCacheTest, RecordsOnceAndReturnsIndependentResults) {
  std::vector<std::array<at::Tensor, 3>> runs;
  for (int i = 0; i < GraphCache::kRunsBeforeRecording + 3; ++i) {
    const at::Tensor x = at::randn({5});
    const Prior::Prediction prediction = Square(x);
    runs.push_back({x, prediction.output, prediction.pullback(x + 1)});
  }
  for (const auto& [x, output, gradient] : runs) {
    EXPECT_TRUE(output.equal(x * x) && gradient.allclose(2 * x * (x + 1)));
  }
  EXPECT_EQ(recordings_, 2);
  EXPECT_EQ(replays_, 2 * 3);
}

TEST_F(GraphCacheTest, RunPreservesActivationsOfPendingPullback) {
  RunUntilRecorded(5);
  const at::Tensor x = at::randn({5});
  const Prior::Prediction first = Square(x), second = Square(-x);
  EXPECT_TRUE(first.pullback(at::ones({5})).equal(2 * x));
  EXPECT_TRUE(second.pullback(at::ones({5})).equal(-2 * x));
}

TEST_F(GraphCacheTest, EvictsLeastRecentlyUsedShape) {
  const auto max_shapes = static_cast<int64_t>(GraphCache::kMaxShapes);
  for (int64_t size = 1; size <= max_shapes; ++size) RunUntilRecorded(size);
  Square(at::randn({1}));
  Square(at::randn({max_shapes + 1}));
  replays_ = 0;
  Square(at::randn({1}));
  EXPECT_EQ(replays_, 1);
  Square(at::randn({2}));
  EXPECT_EQ(replays_, 1);
}

}  // namespace
}  // namespace recon::model
