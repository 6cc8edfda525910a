#include "server/operators/blur.h"
#include "server/operators/blur_kernels.h"
#include "server/operators/downscale.h"
#include "server/operators/identity.h"
#include "server/operators/mask.h"
#include "server/tensor/image_ops.h"
#include "tests/support/matrices.h"
#include "tests/support/testing.h"

namespace recon::operators {
namespace {

struct OperatorCase {
  std::shared_ptr<const Operator> op;
  at::Tensor matrix, x, y;
};

// Returns a case for every operator. Blurs cover both boundary modes, with odd, even, oversized and
// symmetric kernels.
std::vector<OperatorCase> MakeOperatorCases() {
  std::vector<OperatorCase> cases;
  const auto add = [&](std::shared_ptr<const Operator> op, const at::Tensor& matrix,
                       const Rect& image_bounds) {
    const at::Tensor y = at::randn({3, image_bounds.height, image_bounds.width});
    const at::Tensor x = at::randn_like(op->ComputeInitialEstimate(y));
    cases.push_back({std::move(op), ExpandToThreeChannels(matrix), x, y});
  };
  for (const auto [height, width, kh, kw] :
       {std::array<int64_t, 4>{9, 12, 3, 5}, {7, 7, 4, 2}, {3, 5, 9, 12}, {1, 6, 3, 1}}) {
    const Rect image_bounds{0, 0, height, width};
    const at::Tensor kernel = GetValueOrThrow(NormalizeKernel(at::rand({kh, kw})));
    add(MakeBlur(kernel, image_bounds, BoundaryMode::kOpen),
        MakeBlurMatrix(kernel, height, width, false), image_bounds);
    add(MakeBlur(kernel, image_bounds, BoundaryMode::kMirrored),
        MakeBlurMatrix(kernel, height, width, true), image_bounds);
    const at::Tensor symmetric =
        (kernel + kernel.flip(0) + kernel.flip(1) + kernel.flip({0, 1})) / 4;
    add(MakeBlur(symmetric, image_bounds, BoundaryMode::kMirrored),
        MakeBlurMatrix(symmetric, height, width, true), image_bounds);
    const at::Tensor known_mask = (at::rand({1, height, width}) < 0.6).to(at::kFloat);
    known_mask[0][0][0] = 1;
    add(MakeMask(known_mask), at::diag(FlattenToDouble(known_mask)), image_bounds);
  }
  for (const auto [height, width, factor] :
       {std::array<int64_t, 3>{5, 6, 2}, {4, 5, 3}, {1, 3, 8}}) {
    for (const bool area : {false, true}) {
      add(MakeDownscale(factor, area ? DownscaleFilter::kArea : DownscaleFilter::kBicubic),
          at::kron(MakeDownscaleMatrix(height, factor, area),
                   MakeDownscaleMatrix(width, factor, area)),
          {0, 0, height, width});
    }
  }
  add(std::make_shared<Identity>(), at::eye(12, at::kDouble), {0, 0, 3, 4});
  return cases;
}

TEST(OperatorTest, LargeBlurMatchesDirectConvolution) {
  const at::Tensor kernel = GetValueOrThrow(NormalizeKernel(at::rand({4, 7})));
  const auto blur = MakeBlur(kernel, {0, 0, 1301, 1603}, BoundaryMode::kOpen);
  const at::Tensor x = at::randn({2, 1304, 1609}), y = at::randn({2, 1301, 1603});
  const at::Tensor weight = kernel.flip({0, 1}).view({1, 1, 4, 7});
  EXPECT_LT(ComputeRelativeError(blur->Apply(x), at::conv2d(x.unsqueeze(1), weight).squeeze(1)),
            1e-5);
  EXPECT_LT(ComputeRelativeError(blur->Adjoint(y),
                                 at::conv_transpose2d(y.unsqueeze(1), weight).squeeze(1)),
            1e-5);
}

TEST(OperatorTest, BlurMatchesDirectConvolutionForEveryFftRadix) {
  const at::Tensor kernel = GetValueOrThrow(NormalizeKernel(at::rand({3, 4})));
  for (const int64_t side : {1, 13, 22, 37, 46, 70, 117, 238}) {
    const auto blur = MakeBlur(kernel, {0, 0, side, side}, BoundaryMode::kOpen);
    const at::Tensor x = at::randn({2, side + 3, side + 2}).transpose(1, 2);
    const at::Tensor expected = at::conv2d(x.unsqueeze(1), kernel.flip({0, 1}).view({1, 1, 3, 4}));
    EXPECT_LT(ComputeRelativeError(blur->Apply(x), expected.squeeze(1)), 1e-5) << side;
  }
}

TEST(OperatorTest, ApplyMatchesDenseMatrix) {
  for (const OperatorCase& c : MakeOperatorCases())
    EXPECT_LT(
        ComputeRelativeError(FlattenToDouble(c.op->Apply(c.x)), c.matrix.mv(FlattenToDouble(c.x))),
        1e-5);
}

TEST(OperatorTest, AdjointSatisfiesInnerProductIdentity) {
  for (const OperatorCase& c : MakeOperatorCases())
    EXPECT_NEAR(Dot(c.op->Apply(c.x), c.y), Dot(c.x, c.op->Adjoint(c.y)), 1e-4);
}

TEST(OperatorTest, SolveProximalMatchesDenseSolve) {
  for (const OperatorCase& c : MakeOperatorCases()) {
    for (const double rho : {1e-5, 1e-2, 3.0}) {
      const at::Tensor y = c.op->Apply(at::randn_like(c.x)) + 0.01 * c.y;
      EXPECT_LT(ComputeRelativeError(
                    FlattenToDouble(c.op->SolveProximal(y, c.x, rho)),
                    SolveDenseProximal(c.matrix, FlattenToDouble(y), FlattenToDouble(c.x), rho)),
                2e-3 + 1e-7 / rho)  // fp32, times the condition number.
          << "rho " << rho << ", x " << c.x.sizes();
    }
  }
}

TEST(OperatorTest, CroppedInitialEstimateOfBlurEqualsMeasurement) {
  for (const OperatorCase& c : MakeOperatorCases()) {
    if (c.op->kind() != Operator::Kind::kBlur) continue;
    EXPECT_TRUE(c.op->CropToImageBounds(c.op->ComputeInitialEstimate(c.y)).equal(c.y));
  }
}

TEST(MaskTest, InitialEstimateInterpolatesGradientAndIgnoresHoleValues) {
  const at::Tensor slope = at::linspace(-0.8, 0.8, 120).expand({3, 101, 120});
  const at::Tensor known_mask = at::ones({1, 101, 120});
  tensor::Crop(known_mask, {21, 30, 60, 61}).zero_();
  const at::Tensor filled =
      MakeMask(known_mask)
          ->ComputeInitialEstimate(slope + (1 - known_mask) * at::randn_like(slope));
  EXPECT_LT((filled - slope).abs().max().item<float>(), 0.03);
}

TEST(KernelTest, GaussianHasRequestedStandardDeviation) {
  const at::Tensor line = GetValueOrThrow(MakeGaussianKernel(2.5)).sum(0);
  EXPECT_NEAR(std::sqrt(Dot(line, (at::arange(line.numel()) - line.numel() / 2).square())), 2.5,
              0.01);
}

TEST(KernelTest, MotionIsALineAnticlockwiseFromTheHorizontal) {
  EXPECT_LT(
      ComputeRelativeError(GetValueOrThrow(MakeMotionKernel(9, 0)), at::full({1, 9}, 1.0 / 9)),
      1e-6);
  EXPECT_LT(ComputeRelativeError(GetValueOrThrow(MakeMotionKernel(5, 90)), at::full({5, 1}, 0.2)),
            1e-6);
  const at::Tensor diagonal_kernel = GetValueOrThrow(MakeMotionKernel(21, 30));
  const auto make_centred_range = [](int64_t size) { return at::arange(size) - size / 2; };
  const at::Tensor x = make_centred_range(diagonal_kernel.size(1)),
                   y = -make_centred_range(diagonal_kernel.size(0)).unsqueeze(1);
  EXPECT_NEAR(Dot(diagonal_kernel, x * y) / Dot(diagonal_kernel, x * x), std::tan(M_PI / 6), 0.01);
}

TEST(KernelTest, DefocusIsUniformDisc) {
  const at::Tensor disc = GetValueOrThrow(MakeDefocusKernel(4.3));
  EXPECT_EQ(disc.sizes(), at::IntArrayRef({9, 9}));
  EXPECT_NEAR(1 / disc.max().item<double>(), M_PI * 4.3 * 4.3, 0.2);
  EXPECT_THAT(MakeDefocusKernel(128), IsInvalid("is 128"));
  EXPECT_THAT(MakeMotionKernel(5, NAN), IsInvalid("angle"));
}

TEST(KernelTest, RejectsInvalidKernels) {
  EXPECT_THAT(NormalizeKernel(at::zeros({3, 3})), IsInvalid("sums to 0"));
  EXPECT_THAT(NormalizeKernel(at::tensor({-1.0, 3.0, -1.0}).view({1, 3})),
              IsInvalid("mostly positive"));
  EXPECT_THAT(NormalizeKernel(at::ones({1, 256})), IsInvalid("256x1"));
  EXPECT_THAT(MakeGaussianKernel(NAN), IsInvalid("nan"));
}

}  // namespace
}  // namespace recon::operators
