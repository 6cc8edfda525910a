#include "server/inpainting/extrapolation.h"

#include <opencv2/core.hpp>
#include <opencv2/xphoto/inpainting.hpp>

#include "server/tensor/image_ops.h"
#include "tests/support/testing.h"

namespace recon::inpainting {
namespace {

constexpr int kSide = 64;

// Returns the root mean square error over the missing pixels.
double ComputeHoleRmse(const at::Tensor& known_mask, const at::Tensor& actual,
                       const at::Tensor& expected) {
  return (((actual - expected) * (1 - known_mask)).square().mean() / (1 - known_mask).mean())
      .sqrt()
      .item<double>();
}

at::Tensor InpaintWithOpenCv(const at::Tensor& image, const at::Tensor& known_mask) {
  const auto to_bytes = [](const at::Tensor& x) {
    return x.round().to(at::kByte).permute({1, 2, 0}).contiguous();
  };
  const at::Tensor source = to_bytes((image + 1) * 127.5 * known_mask),
                   mask = to_bytes(255 * known_mask);
  cv::Mat filled;
  cv::xphoto::inpaint(cv::Mat(kSide, kSide, CV_8UC3, source.data_ptr()),
                      cv::Mat(kSide, kSide, CV_8UC1, mask.data_ptr()), filled,
                      cv::xphoto::INPAINT_FSR_FAST);
  return at::from_blob(filled.data, source.sizes(), at::kByte).permute({2, 0, 1}) / 127.5 - 1;
}

TEST(ExtrapolationTest, ReconstructsSinusoidOfAnyDirectionInHole) {
  const at::Tensor x = at::arange(kSide) * (2 * M_PI / 32), y = x.unsqueeze(1);
  const at::Tensor known_mask = at::ones({1, kSide, kSide});
  tensor::Crop(known_mask, {20, 25, 13, 18}).zero_();
  for (const auto& [frequency_y, frequency_x] :
       {std::pair(0, 3), {4, 0}, {2, -5}, {16, 0}, {16, 3}}) {
    const at::Tensor wave = 0.6 * (frequency_y * y + frequency_x * x + 0.4).cos() + 0.2;
    const at::Tensor image = at::stack({wave, 0.5 * wave, -wave});
    EXPECT_LT(ComputeHoleRmse(known_mask, Extrapolate(image * known_mask, known_mask), image), 0.01)
        << frequency_y << frequency_x;
  }
}

TEST(ExtrapolationTest, HasLowerErrorThanOpenCvOnScratchedEdges) {
  const at::Tensor x = at::arange(kSide), y = x.unsqueeze(1);
  const at::Tensor known_mask =
      (((x + y / 3 - 40).abs() > 2) & ((y - x / 4 - 20).abs() > 1.5)).to(at::kFloat).unsqueeze(0);
  double total_error = 0, opencv_total_error = 0;
  for (int scene = 0; scene < 4; ++scene) {
    at::Tensor image = at::zeros({3, kSide, kSide});
    for (int disc = 0; disc < 12; ++disc) {
      const at::Tensor disc_parameters = kSide * at::rand({3});
      const at::Tensor inside =
          (disc_parameters[2] / 3 - at::hypot(x - disc_parameters[0], y - disc_parameters[1]))
              .mul(2)
              .sigmoid();
      image = at::lerp(image, at::rand({1}) + 0.4 * at::rand({3, 1, 1}) - 0.7, inside);
    }
    total_error += ComputeHoleRmse(known_mask, Extrapolate(image * known_mask, known_mask), image);
    opencv_total_error += ComputeHoleRmse(known_mask, InpaintWithOpenCv(image, known_mask), image);
  }
  EXPECT_LT(total_error, opencv_total_error);
}

TEST(ExtrapolationTest, FillsImageOfAnySizeFromOneKnownPixel) {
  for (const auto& [height, width] : {std::pair(1, 2), {3, 70}, {45, 9}, {41, 41}}) {
    const at::Tensor known_mask = at::zeros({1, height, width}), colour = at::rand({3, 1, 1});
    EXPECT_TRUE(Extrapolate(colour * known_mask, known_mask).isfinite().all().item<bool>());
    known_mask[0][-1][-1] = 1;
    const at::Tensor image = at::where(known_mask > 0, colour, at::randn({3, height, width}));
    EXPECT_LT(ComputeHoleRmse(known_mask, Extrapolate(image, known_mask), colour), 1e-4) << height;
  }
}

}  // namespace
}  // namespace recon::inpainting
