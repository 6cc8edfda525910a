// Validated conversion of raw bytes to a tensor, shared by both checkpoint formats.
#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace recon::model {

// Parses a safetensors type name ("F32") or a PyTorch one ("torch.FloatStorage").
std::optional<at::ScalarType> StoredType(std::string_view name);

// A tensor's layout in a byte buffer, in elements, as declared by the file (not yet validated).
struct StoredLayout {
  at::ScalarType type = at::kFloat;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;  // Empty: row-major.
  int64_t offset = 0;
};

// Returns a contiguous fp32 tensor. Fails if `layout` extends outside `bytes`, a 1-D uint8 tensor.
absl::StatusOr<at::Tensor> FromStored(const at::Tensor& bytes, const StoredLayout& layout);

}  // namespace recon::model
