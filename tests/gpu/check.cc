// Compares every operation, the three U-Nets and every solver with the CPU reference kernels.
#include <algorithm>
#include <iostream>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "server/kernels/cuda/cuda_kernels.h"
#include "server/model/self_check.h"
#include "server/solvers/registry.h"
#include "tests/gpu/gpu.h"
#include "tests/support/kernel_trials.h"
#include "tests/support/priors.h"

namespace recon {
namespace {

class Checker {
 public:
  explicit Checker(bool brief) : brief_(brief || !kernels::HasCudaKernels()) {}

  bool Run(const char* kernels, std::span<char* const> parts) {
    size_t run_count = 0;
    const auto run_part = [&](std::string_view name, absl::FunctionRef<void()> check) {
      if (!parts.empty() && !std::ranges::contains(parts, name)) return;
      ReportException(check);
      ++run_count;
    };
    run_part("operations", [&] { CheckOperations(*MakeKernelsByName(kernels)); });
    for (const char* name : {"photo", "general", "ffhq"}) {
      run_part(name, [&] { CheckNetwork(name, kernels); });
    }
    run_part("solvers", [&] { CheckSolvers(kernels); });
    if (run_count >= parts.size()) return passed_;
    std::cout << "FAIL a part's name is unknown or repeated\n";
    return false;
  }

 private:
  // Counts an exception from `check` as a failure, so that the remaining checks still run.
  void ReportException(absl::FunctionRef<void()> check) {
    try {
      check();
    } catch (const std::exception& error) {
      std::cout << "FAIL " << error.what() << '\n';
      passed_ = false;
    }
  }

  void ReportResult(const std::string& description, double error, double tolerance) {
    const bool passed = error < tolerance;
    std::cout << absl::StrFormat("%-4s %-62s %.1e (under %.0e)\n", passed ? "ok" : "FAIL",
                                 description, error, tolerance);
    passed_ = passed_ && passed;
  }

  void CheckOperations(const kernels::Kernels& kernels) {
    constexpr double kTolerance = 1.5e-2;
    double max_error = 0;
    KernelTrials trials(kernels, {.channel_multiple = 8, .max_batch = 3},
                        [&](const std::string& description, double error) {
                          if (!(error < kTolerance)) ReportResult(description, error, kTolerance);
                          max_error = std::max(max_error, error);
                        });
    for (int i = 0; i < (brief_ ? 30 : 150); ++i)
      trials.RunConvTrial(i % 5 == 0 && !brief_ ? 5 : 1);
    ReportResult(kernels.name() + ", worst convolution", std::exchange(max_error, 0), kTolerance);
    for (int i = 0; i < (brief_ ? 6 : 30); ++i) trials.RunAttentionTrial(i % 2 == 0 ? 80 : 512);
    ReportResult(kernels.name() + ", worst attention", max_error, kTolerance);
  }

  void CheckNetwork(const std::string& name, const char* tuned) {
    const auto cpu_reference = MakeNetworkByName(name, kernels::MakeReferenceKernels(at::kCPU));
    const int64_t side = brief_ ? 32 : name == "ffhq" ? 256 : 144;
    const at::Tensor x = at::randn({name == "ffhq" ? 1 : 3, 3, side, side});
    const at::Tensor cotangent = at::randn_like(x);
    const auto expected = model::ComputeOutputAndGradient(*cpu_reference, x, cotangent);
    for (const char* kernels : {tuned, "reference"}) {
      const auto unet = MakeNetworkByName(name, MakeKernelsByName(kernels));
      const auto actual = model::ComputeOutputAndGradient(*unet, x, cotangent);
      const double tolerance =
          unet->kernels().precision() == kernels::Precision::kFp32 ? 1e-4 : 5e-2;
      const std::string description = absl::StrFormat("%s on %s, ", name, unet->kernels().name());
      ReportResult(description + "output", ComputeRelativeError(actual[0], expected[0]), tolerance);
      ReportResult(description + "gradient", ComputeRelativeError(actual[1], expected[1]),
                   tolerance);
    }
    if (brief_) return;
    const auto& [config, weights] = GetModelByName(name);
    const absl::Status self_check =
        GetValueOrThrow(model::BuildCheckedUNet(config, weights, MakeKernelsByName(tuned)))
            .rejection;
    std::cout << (self_check.ok() ? "ok   " : "FAIL ") << name << ", the server's own check "
              << self_check.message() << '\n';
    passed_ = passed_ && self_check.ok();
  }

  void CheckSolvers(const char* kernels) {
    const auto cpu_reference = MakeNetworkByName("photo", kernels::MakeReferenceKernels(at::kCPU));
    const auto device_reference = MakeNetworkByName("photo", MakeKernelsByName("reference"));
    const auto tuned = MakeNetworkByName("photo", MakeKernelsByName(kernels));
    const auto compare = [&](const solvers::SolverMethod& method, const std::string& degradation,
                             int64_t width, int64_t steps) {
      const auto run = [&](const model::Prior& prior) {
        pipeline::JobRequest request = MakeDegradedRequest(degradation, 24, width, prior);
        request.solver = {.method = method, .steps = steps};
        request.noise_device = tuned->device();
        return RunPlan(PlanOrThrow(request, prior), prior);
      };
      const at::Tensor expected = run(*cpu_reference);
      const std::string description =
          absl::StrFormat("%s, %s, %dx24, ", solvers::GetSolverName(method), degradation, width);
      if (!brief_) {
        ReportResult(description + "fp32", ComputeRelativeError(run(*device_reference), expected),
                     5e-3);
      }
      ReportResult(description + tuned->kernels().name(),
                   ComputeRelativeError(run(*tuned), expected), 5e-2);
    };
    // Together, these jobs evaluate the network often enough to trigger graph capture.
    for (const solvers::SolverMethod& method : solvers::ListSolverMethods()) {
      const std::string_view solver = solvers::GetSolverName(method);
      for (const char* degradation : {"box", "blur", "pixels", "downscale"}) {
        ReportException([&] { compare(method, degradation, 40, 5); });
        if (solver == "guided_fill" || (brief_ && solver != "admm")) break;
      }
    }
    ReportException(
        [&] { compare(solvers::DpsOptions{}, "blur", brief_ ? 290 : 600, 2); });  // Several tiles.
  }

  bool brief_;
  bool passed_ = true;
};

}  // namespace

bool RunChecks(const char* kernels, bool brief, std::span<char* const> parts) {
  return Checker(brief).Run(kernels, parts);
}

}  // namespace recon
