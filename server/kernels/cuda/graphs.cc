#include "server/kernels/cuda/graphs.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <atomic>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "server/kernels/cuda/device.h"

namespace recon::kernels::cuda {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

// Serializes captures. All use one stream, so that they can share memory.
absl::Mutex capture_mutex(absl::kConstInit);  // NOLINT(bugprone-throwing-static-initialization)

// A memory pool reserved for captured work, because a graph retains the addresses that it uses.
class Pool {
 public:
  Pool() { allocator::createOrIncrefPool(device_, id_); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    const absl::MutexLock lock(capture_mutex);
    allocator::releasePool(device_, id_);
    allocator::emptyCache(id_);
  }

  // Adds what `work` launches to `graph`, instead of running it.
  void Capture(cudaGraph_t graph, const std::function<void()>& work) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(capture_mutex) {
    static const c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
    const c10::cuda::CUDAStreamGuard stream_guard(stream);
    allocator::beginAllocateToPool(device_, id_, [](cudaStream_t s) { return s == stream; });
    const absl::Cleanup stop_pooling = [&] {
      allocator::endAllocateToPool(device_, id_);
      allocator::releasePool(device_, id_);
    };
    // Relaxed mode lets other threads keep using the device during the capture.
    C10_CUDA_CHECK(cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0,
                                                 cudaStreamCaptureModeRelaxed));
    absl::Cleanup abandon = [&] {
      cudaStreamEndCapture(stream, &graph);
      cudaGetLastError();
    };
    work();
    std::move(abandon).Cancel();
    C10_CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
  }

 private:
  static inline std::atomic<c10::CaptureId_t> last_id_ = 0;

  c10::DeviceIndex device_ = c10::cuda::current_device();
  c10::MempoolId_t id_ = {0, ++last_id_};
};

std::shared_ptr<CUgraph_st> NewGraph() {
  cudaGraph_t graph = nullptr;
  C10_CUDA_CHECK(cudaGraphCreate(&graph, 0));
  return {graph, cudaGraphDestroy};
}

// Returns a function that launches `graph`. It may be destroyed while a launch is still running.
std::function<void()> MakeLauncher(cudaGraph_t graph) {
  cudaGraphExec_t executable = nullptr;
  C10_CUDA_CHECK(cudaGraphInstantiate(&executable, graph));
  return [owned = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy)] {
    C10_CUDA_CHECK(cudaGraphLaunch(owned.get(), GetLaunchContext().stream));
  };
}

class GraphLoopRunner final : public DeviceLoopRunner {
 public:
  void Run(const ConditionalLoop& loop) const override {
    const at::Tensor iteration_count = at::zeros({}, loop.value.options().dtype(at::kInt));
    const auto graph = NewGraph();
    cudaGraphConditionalHandle handle = 0;
    C10_CUDA_CHECK(cudaGraphConditionalHandleCreate(&handle, graph.get()));
    const auto test_condition = [&] {
      C10_CUDA_CHECK(ContinueIfAbove(GetLaunchContext(), handle, loop.value.data_ptr<float>(),
                                     static_cast<float>(loop.bound),
                                     iteration_count.data_ptr<int32_t>(), loop.max_iterations));
    };

    const absl::MutexLock lock(capture_mutex);
    pool_.Capture(graph.get(), test_condition);
    cudaGraphNode_t condition_node = nullptr;
    cudaGraphNode_t loop_node = nullptr;
    size_t node_count = 1;
    C10_CUDA_CHECK(cudaGraphGetNodes(graph.get(), &condition_node, &node_count));
    cudaGraphNodeParams parameters{.type = cudaGraphNodeTypeConditional};
    parameters.conditional = {.handle = handle, .type = cudaGraphCondTypeWhile, .size = 1};
    C10_CUDA_CHECK(
        cudaGraphAddNode(&loop_node, graph.get(), &condition_node, nullptr, 1, &parameters));
    pool_.Capture(parameters.conditional.phGraph_out[0], [&] {
      loop.body();
      test_condition();
    });
    MakeLauncher(graph.get())();
  }

 private:
  // One pool suffices: loops run sequentially, and no allocation made by a body outlives it.
  Pool pool_;
};

}  // namespace

std::function<void()> Record(const std::function<void()>& work) {
  const auto pool = std::make_shared<Pool>();
  const auto graph = NewGraph();
  const absl::MutexLock lock(capture_mutex);
  pool->Capture(graph.get(), work);
  return [pool, launch = MakeLauncher(graph.get())] { launch(); };
}

std::unique_ptr<DeviceLoopRunner> MakeLoopRunner() { return std::make_unique<GraphLoopRunner>(); }

}  // namespace recon::kernels::cuda
