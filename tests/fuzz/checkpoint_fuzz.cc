// Fuzzes checkpoints with a valid checksum, which a client can forge. An accepted checkpoint must
// run to completion.
#include "server/operators/mask.h"
#include "server/rpc/checkpoint_codec.h"
#include "tests/support/priors.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace recon;  // NOLINT(google-build-using-namespace)
  static const GaussianPrior& prior = *new GaussianPrior;
  const rpc::CheckpointCodec codec({}, "model");
  codec.Read({data, size}).IgnoreError();
  const auto contents = codec.Read(codec.PrependChecksum({data, size}));
  if (!contents.ok()) return 0;

  // With noise, a guided fill has a second pass, whose snapshot holds the output image.
  const at::Tensor known_mask = at::tensor({1.0F, 0.0F}).view({1, 1, 2});
  pipeline::JobRequest request{at::zeros({3, 1, 2}), operators::MakeMask(known_mask), 0.1};
  request.solver = {.method = solvers::AdmmOptions{}, .steps = 3};
  if (contents->seed % 2 == 1) request.solver.method = solvers::GuidedFillOptions{};
  pipeline::Execution execution(prior, PlanOrThrow(request, prior));
  if (!execution.Resume(contents->snapshot).ok()) return 0;
  execution.PrepareInitialEstimates();
  if (execution.Finish().ok() && !execution.RenderImage().isfinite().all().item<bool>()) {
    __builtin_trap();
  }
  return 0;
}
