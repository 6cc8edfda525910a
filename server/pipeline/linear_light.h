#pragma once

#include <ATen/ATen.h>

#include <stop_token>

namespace recon::pipeline {

// A camera blurs linear light, then clips it, and then encodes it with the exponent 1 / `gamma`.
// Deconvolving those values causes dark fringes, and wide ringing around lights. Returns the
// measurement that blurring the clipped and encoded scene would have given, with the noise of `y`.
// `y` is on -1..1, and `sigma` is its noise.
at::Tensor LinearizeMeasurement(const at::Tensor& kernel, const at::Tensor& y, double gamma,
                                double sigma, const std::stop_token& stop_token = {});

}  // namespace recon::pipeline
