#include "server/model/weights/built_in.h"

#include <spanstream>

#include "common/status.h"
#include "server/model/weights/diffusers_config.h"
#include "server/model/weights/safetensors.h"

namespace recon::model {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays,clang-diagnostic-c23-extensions): #embed sets the sizes.
constexpr unsigned char kConfig[] = {
#embed "../../../models/photo/config.json"
};
constexpr unsigned char kWeights[] = {
#embed "../../../models/photo/model.safetensors"
};
// NOLINTEND(modernize-avoid-c-arrays,clang-diagnostic-c23-extensions)

std::string_view ViewAsText(std::span<const unsigned char> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

absl::StatusOr<Checkpoint> ReadBuiltInCheckpoint() {
  Checkpoint checkpoint;
  ASSIGN_OR_RETURN(checkpoint.config, ParseUNetConfig(ViewAsText(kConfig)));
  std::ispanstream stream(ViewAsText(kWeights));
  ASSIGN_OR_RETURN(checkpoint.weights, ReadSafetensors(stream));
  return checkpoint;
}

}  // namespace recon::model
