// The model of models/photo, which is compiled into the program.
#pragma once

#include "server/model/weights/checkpoint.h"

namespace recon::model {

absl::StatusOr<Checkpoint> ReadBuiltInCheckpoint();

}  // namespace recon::model
