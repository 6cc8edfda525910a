#include "server/model/weights/stored_tensor.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace recon::model {

std::optional<at::ScalarType> StoredType(std::string_view name) {
  if (name == "F32" || name == "torch.FloatStorage") return at::kFloat;
  if (name == "F16" || name == "torch.HalfStorage") return at::kHalf;
  if (name == "BF16" || name == "torch.BFloat16Storage") return at::kBFloat16;
  if (name == "F64" || name == "torch.DoubleStorage") return at::kDouble;
  if (name == "I64" || name == "torch.LongStorage") return at::kLong;
  return std::nullopt;
}

absl::StatusOr<at::Tensor> FromStored(const at::Tensor& bytes, const StoredLayout& layout) {
  try {
    const at::Tensor all = bytes.view(layout.type);
    // ATen bounds-checks a view against its storage, but zero strides could still expand a few
    // bytes into a huge tensor.
    const at::Tensor view = layout.strides.empty()
                                ? all.slice(0, layout.offset).view(layout.sizes)
                                : all.as_strided(layout.sizes, layout.strides, layout.offset);
    if (view.numel() <= all.numel()) return view.to(at::kFloat).contiguous();
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  return absl::InvalidArgumentError(absl::StrCat("shape [", absl::StrJoin(layout.sizes, ", "),
                                                 "] does not fit its ", bytes.numel(), " bytes"));
}

}  // namespace recon::model
