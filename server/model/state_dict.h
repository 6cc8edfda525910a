#pragma once

#include <ATen/ATen.h>

#include <map>
#include <string>

namespace recon::model {

// A checkpoint's tensors by name: contiguous fp32, on the CPU.
using StateDict = std::map<std::string, at::Tensor>;

}  // namespace recon::model
