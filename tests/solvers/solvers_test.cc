// Runs each solver through Execution with a Gaussian prior, and compares it with an independent
// implementation of its formulas on dense float64 matrices. Only the noise generator is shared.
#include <ranges>

#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/mask.h"
#include "server/solvers/registry.h"
#include "server/tensor/image_ops.h"
#include "tests/support/matrices.h"
#include "tests/support/priors.h"
#include "tests/support/testing.h"

namespace recon::solvers {
namespace {

using at::Tensor;
using Purpose = NoiseGenerator::Purpose;
using std::sqrt;

constexpr int64_t kSide = 8, kSize = 3 * kSide * kSide;
// The variance is large enough that some values are clamped.
constexpr GaussianPrior::Options kPrior{.mean = 0.1, .variance = 0.3, .shared = 5};
constexpr double kSigma = 0.05;

double ComputeAlphaBar(int64_t t) {
  return (1 - at::linspace(1e-4, 0.02, 1000, at::kDouble)).slice(0, 0, t + 1).prod().item<double>();
}

// The posterior mean of x0, clamped, and its Jacobian with respect to x_t.
std::pair<Tensor, Tensor> ComputePosterior(const Tensor& x, double ab) {
  const Tensor eye = at::eye(kSize, at::kDouble),
               covariance = kPrior.variance * eye + kPrior.shared / kSize;
  const Tensor gain = sqrt(ab) * covariance.mm((ab * covariance + (1 - ab) * eye).inverse());
  const Tensor x0 = kPrior.mean + gain.mv(x - sqrt(ab) * kPrior.mean);
  return {x0.clamp(-1, 1), gain * (x0.abs() <= 1).unsqueeze(1)};
}

// The parameter selects the operator: true for a mask, false for a blur.
class SolverTest : public testing::TestWithParam<bool> {
 protected:
  SolverTest() {
    if (GetParam()) {
      const Tensor known_mask = at::ones({1, kSide, kSide});
      tensor::Crop(known_mask, {2, 3, 4, 3}).zero_();
      problem_.op = operators::MakeMask(known_mask);
      a_ = ExpandToThreeChannels(at::diag(FlattenToDouble(known_mask)));
    } else {
      const Tensor kernel = GetValueOrThrow(operators::NormalizeKernel(at::rand({3, 3})));
      problem_.op =
          operators::MakeBlur(kernel, {0, 0, kSide, kSide}, operators::BoundaryMode::kMirrored);
      a_ = ExpandToThreeChannels(MakeBlurMatrix(kernel, kSide, kSide, true));
    }
    problem_.y = problem_.op->Apply(0.4 * at::randn_like(initial_estimate_));
    y_ = FlattenToDouble(problem_.y);
  }

  void ExpectResult(SolverMethod method, int64_t steps, const Tensor& expected) const {
    SolverOptions solver_options{method, steps};
    pipeline::Plan plan{.output_image = initial_estimate_};
    plan.passes.push_back({.slice = {.bounds = tensor::GetBounds(initial_estimate_)},
                           .crop = tensor::GetBounds(initial_estimate_),
                           .solver = GetValueOrThrow(MakeSolver(problem_, solver_options))});
    GaussianPrior::Options options = kPrior;
    options.variance_output = variance_output_;
    // A blur's data solve stops at an error of about 1e-3, in values of about 0.25.
    EXPECT_LT(
        ComputeRelativeError(FlattenToDouble(RunPlan(std::move(plan), GaussianPrior(options))),
                             expected.clamp(-1, 1)),
        GetParam() ? 2e-3 : 6e-3);
  }

  Tensor DrawNoise(int64_t step, Purpose purpose) const {
    return FlattenToDouble(problem_.noise.Normal(step, purpose, initial_estimate_));
  }

  Tensor ComputeAncestralStep(const Tensor& x, const Tensor& x0, double ab, double ab_next,
                              int64_t step) const {
    const double a = ab / ab_next, beta = 1 - a, tilde = beta * (1 - ab_next) / (1 - ab);
    const double f = (variance_output_.value_or(-1) + 1) / 2;
    const double sigma = ab_next == 1 ? 0 : sqrt(std::pow(beta, f) * std::pow(tilde, 1 - f));
    return (sqrt(a) * (1 - ab_next) * x + sqrt(ab_next) * beta * x0) / (1 - ab) +
           sigma * DrawNoise(step, Purpose::kStep);
  }

  // Algorithms 4 and 5 in ten steps: t = 999, 888, ... 0.
  Tensor RunGuidedSampler(const std::function<Tensor(int64_t, const Tensor& x, const Tensor& x0,
                                                     const Tensor& j)>& guidance) const {
    Tensor x = DrawNoise(0, Purpose::kStart), result;
    for (int64_t i = 0; i < 10; ++i) {
      const double ab = ComputeAlphaBar(999 - 111 * i),
                   ab_next = ComputeAlphaBar(888 - 111 * i < 0 ? -1 : 888 - 111 * i);
      const auto [x0, jacobian] = ComputePosterior(x, ab);
      x = ComputeAncestralStep(x, x0, ab, ab_next, i) - guidance(i, x, x0, jacobian);
      result = x0;
    }
    return result;
  }

  Tensor initial_estimate_ = 0.3 * at::randn({3, kSide, kSide});
  Problem problem_{.sigma = kSigma, .native = true, .noise = NoiseGenerator(5)};
  Tensor a_, y_;
  std::optional<double> variance_output_;
};

TEST_P(SolverTest, SdeditMatchesReference) {
  const std::array<int64_t, 5> times = {300, 200, 100, 0, -1};
  for (const bool masked : {false, GetParam()}) {
    variance_output_ = masked ? std::nullopt : std::optional(0.4);
    Tensor x = FlattenToDouble(initial_estimate_);
    for (int64_t step = 0; step < 8; ++step) {
      const double ab = ComputeAlphaBar(times[step % 4]),
                   ab_next = ComputeAlphaBar(times[step % 4 + 1]);
      if (step % 4 == 0) x = sqrt(ab) * x + sqrt(1 - ab) * DrawNoise(step, Purpose::kStart);
      x = ComputeAncestralStep(x, ComputePosterior(x, ab).first, ab, ab_next, step);
      if (masked) {
        x += a_.mv(sqrt(ab_next) * y_ + sqrt(1 - ab_next) * DrawNoise(step, Purpose::kKnownPixels) -
                   x);
      }
    }
    ExpectResult(SdeditOptions{.t0 = 0.301, .repeats = 2, .masked = masked}, 4, x);
  }
}

TEST_P(SolverTest, ScoreAldMatchesReference) {
  ExpectResult(ScoreAldOptions{.gamma_start = 2.8, .gamma_end = 1}, 10,
               RunGuidedSampler([&](int64_t i, const Tensor& x, const Tensor&, const Tensor&) {
                 const double gamma = 2.8 - 0.2 * static_cast<double>(i);
                 return a_.t().mv(a_.mv(x) - y_) / (kSigma * kSigma + gamma * gamma);
               }));
}

TEST_P(SolverTest, DpsWithZetaMatchesReference) {
  ExpectResult(
      DpsOptions{.zeta = 0.7}, 10,
      RunGuidedSampler([&](int64_t, const Tensor&, const Tensor& x0, const Tensor& jacobian) {
        const Tensor g = -2 * a_.mm(jacobian).t().mv(y_ - a_.mv(x0));
        return 0.7 * g / g.norm();
      }));
}

TEST_P(SolverTest, DpsWithScaleMatchesReference) {
  variance_output_ = -0.3;
  ExpectResult(
      DpsOptions{.scale = 2}, 10,
      RunGuidedSampler([&](int64_t, const Tensor&, const Tensor& x0, const Tensor& jacobian) {
        const Tensor r = y_ - a_.mv(x0);
        return 2 * -a_.mm(jacobian).t().mv(r) / r.norm();
      }));
}

TEST_P(SolverTest, AdmmMatchesReference) {
  for (const double sigma : {0.1, 0.05, 0.0}) {
    problem_.sigma = sigma;
    const auto rho = [&](double s) { return 50 * std::pow(std::max(sigma, 0.002) / s, 2); };
    Tensor x0 = FlattenToDouble(initial_estimate_), u = at::zeros_like(x0);
    for (const double s : {0.8, 0.4, 0.2}) {
      const Tensor x = 1.3 * SolveDenseProximal(a_, y_, x0 - u, rho(s)) - 0.3 * x0;
      const double ab = 1 / (1 + s * s);
      x0 = ComputePosterior(sqrt(ab) * (x + u), ab).first;
      u = 0.6 * (u + x - x0);
    }
    ExpectResult(
        AdmmOptions{.sigma_start = 0.8,
                    .sigma_end = 0.2,
                    .prior_weight = 50,
                    .damping = 0.6,
                    .relaxation = 1.3},
        3,
        sigma == 0.1 ? x0 : SolveDenseProximal(a_, y_, x0, rho(0.2) * (sigma == 0 ? 1 : 9.0 / 50)));
  }
}

TEST_P(SolverTest, AdmmEnsembleAveragesPerturbedStepsAtTheLastLevel) {
  problem_.sigma = 0.1;
  const NoiseGenerator noise = problem_.noise.WithSeed(0);
  Tensor x0 = FlattenToDouble(initial_estimate_), u = at::zeros_like(x0), sum = at::zeros_like(x0);
  for (const auto [step, s] : std::views::enumerate(std::array{0.8, 0.2, 0.2, 0.2})) {
    const Tensor v = SolveDenseProximal(a_, y_, x0 - u, 50 * std::pow(0.1 / s, 2)) + u;
    const Tensor z = FlattenToDouble(noise.Normal(step / 2, Purpose::kStep, initial_estimate_));
    const double ab = 1 / (1 + s * s);
    x0 = ComputePosterior(sqrt(ab) * (v + (step % 2 == 0 ? 0.5 : -0.5) * s * z), ab).first;
    u = 0.6 * (v - x0);
    if (step > 0) sum += x0;
  }
  ExpectResult(AdmmOptions{.sigma_start = 0.8,
                           .sigma_end = 0.2,
                           .prior_weight = 50,
                           .damping = 0.6,
                           .relaxation = 1,
                           .ensemble_size = 3,
                           .perturbation = 0.5},
               4, sum / 3);
}

TEST_P(SolverTest, DiffpirMatchesReference) {
  const std::array<int64_t, 4> times = {900, 400, 100, 0};
  Tensor x = sqrt(ComputeAlphaBar(900)) * FlattenToDouble(initial_estimate_) +
             sqrt(1 - ComputeAlphaBar(900)) * DrawNoise(0, Purpose::kStart),
         x0;
  for (int64_t i = 0; i < 4; ++i) {
    const double ab = ComputeAlphaBar(times[i]),
                 ab_next = ComputeAlphaBar(i < 3 ? times[i + 1] : -1);
    x0 = SolveDenseProximal(a_, y_, ComputePosterior(x, ab).first,
                            900 * std::pow(kSigma / 2, 2) * ab / (1 - ab));
    const Tensor e = (x - sqrt(ab) * x0) / sqrt(1 - ab);
    x = sqrt(ab_next) * x0 +
        sqrt(1 - ab_next) * (sqrt(0.6) * e + sqrt(0.4) * DrawNoise(i, Purpose::kStep));
  }
  ExpectResult(DiffpirOptions{.t0 = 0.901, .prior_weight = 900, .zeta = 0.4}, 4, x0);
}

TEST_P(SolverTest, GuidedFillMatchesReferenceAndRequiresMask) {
  const GuidedFillOptions method{.sigma_start = 0.8, .sigma_end = 0.2, .guidance = 40};
  if (!GetParam()) {
    SolverOptions options{method};
    EXPECT_THAT(MakeSolver(problem_, options), IsInvalid("not a mask"));
    return;
  }
  Tensor v = FlattenToDouble(initial_estimate_) + 0.8 * DrawNoise(0, Purpose::kStart), x0;
  for (const double s : {0.8, 0.4, 0.2}) {
    const double ab = 1 / (1 + s * s);
    const auto [denoised, jacobian] = ComputePosterior(sqrt(ab) * v, ab);
    x0 = denoised + 40 * (1 + s * s) * (sqrt(ab) * jacobian).t().mv(a_.mv(y_ - denoised));
    x0 += a_.mv(y_ - x0);
    v = x0 + (v - x0) / 2;
  }
  ExpectResult(method, 3, x0);
}

INSTANTIATE_TEST_SUITE_P(, SolverTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "Mask" : "Blur"; });

TEST(SamplingTest, UnconditionalSamplesHaveThePriorsMeanAndVariance) {
  const GaussianPrior prior({.mean = 0.2, .variance = 0.04, .sample_size = 64});
  const Tensor y = at::zeros({3, 64, 64});
  const Tensor sample =
      RunPlan(PlanOrThrow({.y = y,
                           .op = operators::MakeBlur(at::ones({1, 1}), tensor::GetBounds(y),
                                                     operators::BoundaryMode::kMirrored),
                           .solver = {SdeditOptions{.t0 = 1}}},
                          prior),
              prior);
  EXPECT_NEAR(sample.mean().item<double>(), 0.2, 0.006);
  // The chain uses the lower variance bound, so the variance after 1000 steps is about 3% too low.
  EXPECT_NEAR(sample.var().item<double>(), 0.04, 0.0025);
}

TEST(NoiseGeneratorTest, IsDeterministicAndDependsOnEveryArgument) {
  const Tensor shape_template = at::zeros({1000}),
               base = NoiseGenerator(1, 2).Normal(3, Purpose::kStep, shape_template);
  EXPECT_TRUE(base.equal(NoiseGenerator(1, 2).Normal(3, Purpose::kStep, shape_template)));
  for (const Tensor& other :
       {NoiseGenerator(1 + (uint64_t{1} << 32), 2).Normal(3, Purpose::kStep, shape_template),
        NoiseGenerator(1, 3).Normal(3, Purpose::kStep, shape_template),
        NoiseGenerator(1, 2).Normal(4, Purpose::kStep, shape_template),
        NoiseGenerator(1, 2).Normal(3, Purpose::kStart, shape_template)}) {
    // For independent vectors, the product has mean 0 and standard deviation sqrt(1000).
    EXPECT_NEAR(Dot(base, other), 0, 4.75 * sqrt(1000.0));
  }
}

}  // namespace
}  // namespace recon::solvers
